"""Parcels of work shared out among processes on this machine."""

import contextlib
import pickle
import queue
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import cloudpickle

from qwell.parallel.pickling import attempt, unpack
from qwell.system.processes import Worker, WorkerError, connect_to_parent, send

REMEDY = "in the middle of a run. It may have run out of memory."
SAVING_SECONDS = 60
STOP = None  # sent in place of a parcel


class Pool:
    """A process for each set of environment variables."""

    def __init__(self, places: Sequence[Mapping[str, str]]) -> None:
        self._places = places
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
            worker.tell(STOP)  # on Windows, `terminate` would give it no time to save
        deadline = time.monotonic() + SAVING_SECONDS
        for worker in self._workers:
            worker.close(max(deadline - time.monotonic(), 0.1))


def _listen(requests: Iterator[bytes | None], parcels: queue.SimpleQueue[bytes | None]) -> None:
    """Pass parcels on until the parent says to stop, or its death closes the pipe."""
    try:
        for parcel in requests:
            if parcel is STOP:
                break
            parcels.put(parcel)
    finally:
        signal.raise_signal(signal.SIGTERM)  # on Windows, `os.kill` would skip the run's handler
        parcels.put(STOP)


def _main() -> None:
    requests, answers = connect_to_parent()
    parcels: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, parcels), daemon=True).start()
    with contextlib.suppress(OSError, KeyboardInterrupt):
        for parcel in iter(parcels.get, STOP):
            send(answers, cloudpickle.dumps(attempt(unpack, parcel)))


if __name__ == "__main__":
    _main()
