"""The callbacks that log a run, save it, stop it on a signal, and tell the user's own."""

import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from qwell.agent import Agent
from qwell.engine.search import Search
from qwell.engine.snapshots import Snapshots
from qwell.storage.run_folder import AGENT_FILE, CHECKPOINT_FILE, RunFolder, read_metrics
from qwell.training.loop import LoopCallback, Row, Training

CHECKPOINT_SECONDS = 10.0
CHECKPOINT_SHARE = 0.015  # of the run's time, at most, so a large replay is saved less often


@dataclass(frozen=True)
class Progress:
    """What a callback is given, about every 2,000 steps."""

    step: int
    metrics: dict[str, float]  # this row of metrics.jsonl
    agent: Callable[[], Agent]  # call it for a copy of the agent as it is now


type Callback = Callable[[Progress], bool | None]


class Monitoring(NamedTuple):
    """How a run is followed: the user's callback, a progress bar, and the report."""

    callback: Callback | None = None
    progress: bool = False
    report: bool = False


class Logging(LoopCallback):
    def __init__(self, folder: RunFolder | None) -> None:
        self._folder = folder
        self.history = read_metrics(folder.path) if folder else []

    def after_iteration(self, row: Row) -> None:
        self.history.append(row)
        if self._folder:
            self._folder.log(row)


class UserCallback(LoopCallback):
    def __init__(self, callback: Callback, training: Training) -> None:
        self._callback, self._training = callback, training
        self.is_running = False  # it stays so if the callback raises

    def after_iteration(self, row: Row) -> None:
        self.is_running = True
        answer: object = self._callback(Progress(row["step"], dict(row), self._training.agent))
        self.is_running = False
        if answer is True or answer is np.True_:
            self.stop_reason = "callback"


class Checkpointing(LoopCallback):
    """While it is entered, Ctrl-C and SIGTERM stop the run between rollouts. A second one acts."""

    def __init__(self, search: Search, folder: RunFolder, snapshots: Snapshots) -> None:
        self._search, self._training = search, search.current.training
        self._path, self._snapshots = folder.path, snapshots
        self._saved_step = search.steps
        self._due = time.monotonic() + CHECKPOINT_SECONDS
        self._handlers: dict[int, signal._HANDLER] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = (signal.SIGINT, signal.SIGTERM)
            self._handlers = {each: signal.signal(each, self._on_signal) for each in numbers}
        return self

    def _on_signal(self, number: int, frame: object) -> None:
        self.stop_reason = "signal"
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def __exit__(self, error_type: object, *details: object) -> None:
        try:
            if error_type is None:
                self._save(with_agent=self.stop_reason is not None)
        finally:
            self._restore_handlers()
        if error_type is None and self.stop_reason:
            raise KeyboardInterrupt(
                f"Stopped and saved at step {self._search.steps:,}. Continue with: "
                f"qwell resume {self._path}"
            )

    def on_rollout(self, steps: int) -> bool:
        return self.stop_reason is not None

    def after_iteration(self, row: Row) -> None:
        is_due = time.monotonic() >= self._due
        if every := self._training.config.checkpoint_every:
            is_due = row["step"] // every > self._saved_step // every
        if is_due:
            self._save(with_agent=True)

    def _save(self, with_agent: bool) -> None:
        training, start = self._training, time.monotonic()
        if training.record.broken:  # the last good checkpoint stays
            return
        self._search.current.save(self._path / CHECKPOINT_FILE)
        if with_agent:
            self._search.agent_so_far().save(self._path / AGENT_FILE)
            self._snapshots.save()
        now = time.monotonic()
        self._due = now + max(CHECKPOINT_SECONDS, (now - start) / CHECKPOINT_SHARE)
        self._saved_step = training.total_steps
