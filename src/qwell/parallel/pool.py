"""Parcels of work shared out among processes on this machine."""

import contextlib
import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import cloudpickle

from qwell.parallel.parcel import attempt, unpack
from qwell.processes import Worker, connect_to_parent, send

REMEDY = "in the middle of a run. It may have run out of memory."
SAVING_SECONDS = 60


class Pool:
    """A process for each set of environment variables."""

    def __init__(self, places: Sequence[Mapping[str, str]]) -> None:
        self._workers = [Worker(__name__, variables) for variables in places]
        self._free: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._free.put(worker)
        self._threads = ThreadPoolExecutor(len(places))

    def _run(self, parcel: bytes) -> Any:
        worker = self._free.get()
        try:
            worker.tell(parcel)
            return pickle.loads(worker.hear(REMEDY))
        finally:
            self._free.put(worker)

    def map(self, parcels: Sequence[bytes]) -> Iterator[tuple[int, Any]]:
        """Each parcel's number with its result or error, as they finish."""
        places = {
            self._threads.submit(self._run, each): index for index, each in enumerate(parcels)
        }
        return ((places[future], future.result()) for future in as_completed(places))

    def close(self) -> None:
        """A run that is still under way saves its checkpoint."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.process.terminate()
        deadline = time.monotonic() + SAVING_SECONDS
        for worker in self._workers:
            worker.close(max(deadline - time.monotonic(), 0.1))


def _outlive_nobody(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)


def _main() -> None:
    threading.Thread(target=_outlive_nobody, args=(os.getppid(),), daemon=True).start()
    requests, answers = connect_to_parent()
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
        for parcel in requests:
            send(answers, cloudpickle.dumps(attempt(unpack, parcel)))


if __name__ == "__main__":
    _main()
