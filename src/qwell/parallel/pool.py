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
from qwell.system.processes import Worker, WorkerError, connect_to_parent, send

REMEDY = "in the middle of a run. It may have run out of memory."
SAVING_SECONDS = 60
PARENT = "QWELL_PARENT"


class Pool:
    """A process for each set of environment variables."""

    def __init__(self, places: Sequence[Mapping[str, str]]) -> None:
        self._places = [{**each, PARENT: str(os.getpid())} for each in places]
        self._closed, self._replacing = False, threading.Lock()
        self._workers = [Worker(__name__, each) for each in self._places]
        self._free: queue.SimpleQueue[int] = queue.SimpleQueue()
        for place in range(len(places)):
            self._free.put(place)
        self._threads = ThreadPoolExecutor(len(places))

    def _run(self, parcel: bytes) -> Any:
        worker = self._workers[place := self._free.get()]
        try:
            worker.tell(parcel)
            return pickle.loads(worker.hear(REMEDY))
        except WorkerError as error:
            with self._replacing:
                if not self._closed:
                    self._workers[place] = Worker(__name__, self._places[place])
            return error
        finally:
            self._free.put(place)

    def map(self, parcels: Sequence[bytes]) -> Iterator[tuple[int, Any]]:
        """Each parcel's number with its result or error, as they finish."""
        places = {
            self._threads.submit(self._run, each): index for index, each in enumerate(parcels)
        }
        return ((places[future], future.result()) for future in as_completed(places))

    def close(self) -> None:
        """A run that is still under way saves its checkpoint."""
        with self._replacing:
            self._closed = True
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
    threading.Thread(target=_outlive_nobody, args=(int(os.environ[PARENT]),), daemon=True).start()
    requests, answers = connect_to_parent()
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
        for parcel in requests:
            send(answers, cloudpickle.dumps(attempt(unpack, parcel)))


if __name__ == "__main__":
    _main()
