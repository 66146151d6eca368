"""Pickled jobs shared out among processes on this machine."""

import contextlib
import pickle
import queue
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from qwell.parallel.pickling import run_pickled
from qwell.system.processes import Worker, WorkerError, connect_to_parent, send

REMEDY = "in the middle of a run. It may have run out of memory."
SAVING_SECONDS = 60
STOP = None  # sent in place of a job


class Pool:
    """A worker process for each set of environment variables. One that dies is replaced."""

    def __init__(self, variables: Sequence[Mapping[str, str]]) -> None:
        self._variables = variables
        self._workers = [Worker(__name__, each) for each in variables]
        self._idle: queue.SimpleQueue[int] = queue.SimpleQueue()
        for index in range(len(variables)):
            self._idle.put(index)
        self._threads = ThreadPoolExecutor(len(variables))
        self._closed = False
        self._replacing = threading.Lock()

    def _run(self, job: bytes) -> Any:
        index = self._idle.get()
        try:
            self._workers[index].send(job)
            return pickle.loads(self._workers[index].receive(REMEDY))
        except WorkerError as error:
            with self._replacing:
                if not self._closed:
                    self._workers[index] = Worker(__name__, self._variables[index])
            return error
        finally:
            self._idle.put(index)

    def map(self, jobs: Sequence[bytes]) -> Iterator[tuple[int, Any]]:
        """Start the jobs, and give each one's index with its result or error as it finishes."""
        futures = {self._threads.submit(self._run, job): index for index, job in enumerate(jobs)}
        return ((futures[future], future.result()) for future in as_completed(futures))

    def close(self) -> None:
        """Stop the workers, with time for a run that is under way to save its checkpoint."""
        with self._replacing:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.send(STOP)  # on Windows, `terminate` would give it no time to save
        deadline = time.monotonic() + SAVING_SECONDS
        for worker in self._workers:
            worker.close(max(deadline - time.monotonic(), 0.1))


def _listen(requests: Iterator[bytes | None], jobs: queue.SimpleQueue[bytes | None]) -> None:
    """Pass jobs on until the parent says to stop, or its death closes the pipe."""
    try:
        for job in requests:
            if job is STOP:
                break
            jobs.put(job)
    finally:
        signal.raise_signal(signal.SIGTERM)  # on Windows, `os.kill` would skip the run's handler
        jobs.put(STOP)


def _main() -> None:
    requests, answers = connect_to_parent()
    jobs: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()
    with contextlib.suppress(OSError, KeyboardInterrupt):
        for job in iter(jobs.get, STOP):
            send(answers, run_pickled(job))


if __name__ == "__main__":
    _main()
