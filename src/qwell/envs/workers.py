"""Copies of a slow environment, shared out among worker processes.

Workers are new interpreters that run this module. A fork is unsafe once JAX is loaded, and
`multiprocessing` would run the user's script again in each of them.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from typing import IO, Any

import cloudpickle
import numpy as np

from qwell.envs.protocols import as_gymnasium
from qwell.envs.rows import Layout
from qwell.envs.serial import SerialCopies
from qwell.errors import InputError, RunError
from qwell.types import Array


class WorkerError(RunError):
    """An environment raised an exception in a worker, or the worker died."""


def _send(pipe: IO[bytes] | None, message: Any) -> None:
    assert pipe is not None
    pipe.write(pickle.dumps(message))
    pipe.flush()


class WorkerCopies:
    def __init__(
        self,
        make: Callable[[], Any],
        layout: Layout,
        time_limit: int | None,
        copies: int,
        workers: int,
    ) -> None:
        try:
            recipe = cloudpickle.dumps((make, layout, time_limit))
        except (TypeError, pickle.PicklingError) as error:
            raise WorkerError(f"The environment cannot be sent to a worker: {error}") from error
        self.views = np.zeros((copies, layout.view_width))
        workers = min(workers, copies)
        # Interleaved, so that the load stays even when only the first few copies are in use.
        self._shares = [slice(first, None, workers) for first in range(workers)]
        command = [sys.executable, "-P", "-m", __name__]
        self._processes = [
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            for _ in self._shares
        ]
        try:
            self._ask([(sys.path, recipe, len(self.views[share])) for share in self._shares])
        except BaseException:
            self.close()
            raise

    def _ask(self, requests: list[Any]) -> list[Array]:
        for process, request in zip(self._processes, requests, strict=True):
            with contextlib.suppress(BrokenPipeError):  # reported when its answer is missing
                _send(process.stdin, request)
        answers = []
        for process, share in zip(self._processes, self._shares, strict=True):
            assert process.stdout is not None
            try:
                answer = pickle.load(process.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise WorkerError(
                    f"A worker process died, with exit status {process.wait()}, while running the "
                    "environment. Set workers=0 to run it in this process."
                ) from None
            if isinstance(answer, Exception):
                raise answer
            self.views[share] = answer[0]
            answers.append(answer[1])
        return answers

    def reset(self, seeds: list[int]) -> None:
        self._ask([("reset", seeds[share], None) for share in self._shares])

    def step(self, actions: list[int], outcomes: Array, restart: bool = True) -> None:
        answers = self._ask([("step", actions[share], restart) for share in self._shares])
        for share, answer in zip(self._shares, answers, strict=True):
            outcomes[share] = answer

    def close(self) -> None:
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=2)  # closing its input tells a worker to finish
            process.kill()
            process.wait()


def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    sys.path[:], recipe, count = pickle.load(requests)
    make, layout, time_limit = pickle.loads(recipe)
    envs = [as_gymnasium(make()) for _ in range(count)]
    outcomes = np.zeros((count, layout.outcome_width))
    with contextlib.closing(SerialCopies(envs, layout, time_limit)) as copies:
        while True:
            _send(answers, (copies.views, outcomes))
            if not requests.peek(1):  # type: ignore[attr-defined]
                return
            method, values, restart = pickle.load(requests)
            if method == "reset":
                copies.reset(values)
            else:
                copies.step(values, outcomes, restart)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent saves, and then closes the pipe
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the environment prints must stay out of the answers
    # Under `-m` this file is `__main__`, a name that means something else to the parent.
    from qwell.envs.workers import WorkerError

    with contextlib.suppress(BrokenPipeError):
        try:
            _serve(sys.stdin.buffer, answers)
        except InputError as error:
            _send(answers, error)
        except Exception:
            trace = traceback.format_exc()
            _send(answers, WorkerError(f"The environment failed in a worker process:\n{trace}"))


if __name__ == "__main__":
    _main()
