"""Worker processes that exchange pickles with this one through their pipes.

Workers are new interpreters that run a module. A fork is unsafe once JAX is loaded, and
`multiprocessing` would run the user's script again in each of them.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import IO, Any

from qwell.errors import RunError


class WorkerError(RunError):
    """The user's code raised an exception in a worker, or the worker died."""


def send(pipe: IO[bytes] | None, message: object) -> None:
    assert pipe is not None
    pipe.write(pickle.dumps(message))
    pipe.flush()


class Worker:
    """A worker has its own session, so Ctrl-C reaches only its parent, which saves first."""

    def __init__(self, module: str, variables: Mapping[str, str] | None = None) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **(variables or {})},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows's way
        )
        self.send(sys.path)

    def send(self, message: object) -> None:
        # A dead worker is reported when its answer is missing. On Windows the error is EINVAL.
        with contextlib.suppress(OSError):
            send(self.process.stdin, message)

    def receive(self, remedy: str) -> Any:
        assert self.process.stdout is not None
        try:
            return pickle.load(self.process.stdout)
        except EOFError, pickle.UnpicklingError:
            status = self.process.wait()
            raise WorkerError(
                f"A worker process died, with exit status {status}, {remedy}"
            ) from None

    def close(self, patience: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.communicate(timeout=patience)  # closing its input tells it to finish
        self.process.kill()
        self.process.wait()


def connect_to_parent() -> tuple[Iterator[Any], IO[bytes]]:
    """In a worker: the requests, which end when the parent has no more, and where answers go."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the user's code prints must stay out of the answers

    # On Windows, loading a library can hang while a thread waits on standard input.
    pipe = open(os.dup(0), "rb")  # noqa: SIM115
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def read() -> Iterator[Any]:
        with pipe:
            while pipe.peek(1):
                yield pickle.load(pipe)

    requests = read()
    sys.path[:] = next(requests)
    return requests, answers
