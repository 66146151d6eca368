"""Drives a run to its end: the log, the progress bar, the callback, checkpoints and signals."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qwell.agent import Agent
from qwell.engine.concluding import conclude, score
from qwell.engine.diary import Diary
from qwell.engine.progress import ProgressBar
from qwell.evaluation.calibration import calibrate, is_calibrated
from qwell.loops.checkpoint import save_checkpoint
from qwell.loops.training import Training
from qwell.storage import tensors
from qwell.storage.run_folder import AGENT_FILE, CHECKPOINT_FILE, RunFolder, read_metrics
from qwell.system import runtime

CHECKPOINT_SECONDS = 10.0
CHECKPOINT_SHARE = 0.015  # of the run's time, at most, so a large replay is saved less often


@dataclass(frozen=True)
class Progress:
    """What a callback is given, about every 2,000 steps."""

    step: int
    metrics: dict[str, Any]  # this row of metrics.jsonl
    agent: Callable[[], Agent]  # call it for a copy of the agent as it is now


Callback: TypeAlias = Callable[[Progress], bool | None]


class Monitoring(NamedTuple):
    """Who follows a run: the user's callback, a progress bar, and the report."""

    callback: Callback | None = None
    progress: bool = False
    report: bool = False


@contextlib.contextmanager
def _deferring_signals(caught: list[int]) -> Iterator[None]:
    """Note Ctrl-C and SIGTERM, so that the run can stop between rounds. A second one acts."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def note(number: int, frame: Any) -> None:
        caught.append(number)
        restore()

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()


class _Saver:
    def __init__(self, training: Training, folder: RunFolder, diary: Diary) -> None:
        self._training, self._folder, self._diary = training, folder, diary
        self._saved_step, self._due = training.clock.steps, time.monotonic() + CHECKPOINT_SECONDS

    def is_due(self) -> bool:
        if every := self._training.config.checkpoint_every:
            return self._training.clock.steps // every > self._saved_step // every
        return time.monotonic() >= self._due

    def save(self, with_agent: bool = True) -> None:
        training, start = self._training, time.monotonic()
        if training.record.broken:  # the last good checkpoint stays
            return
        save_checkpoint(training, self._folder.path / CHECKPOINT_FILE)
        if with_agent:
            training.agent().save(self._folder.path / AGENT_FILE)
            self._diary.save()
        now = time.monotonic()
        self._due = now + max(CHECKPOINT_SECONDS, (now - start) / CHECKPOINT_SHARE)
        self._saved_step = training.clock.steps


def run_to_end(training: Training, folder: RunFolder | None, monitoring: Monitoring) -> Agent:
    callback, progress, report = monitoring
    history = read_metrics(folder.path) if folder else []
    diary = Diary(training, folder.path) if folder else None
    had_finished = bool(diary and diary.had_finished and training.stop_reason)
    saver = _Saver(training, folder, diary) if folder and diary else None
    caught: list[int] = []
    signals = _deferring_signals(caught) if folder else contextlib.nullcontext()
    with signals, ProgressBar(training, progress, history) as bar:

        def pulse(steps: int) -> bool:
            bar.update(steps)
            return bool(caught)

        while not (training.stop_reason or caught):
            history.append(row := training.advance(pulse))
            bar.note(row)
            if folder:
                folder.log(row)
            if diary and report and "eval_return" in row:
                diary.note()
            answer: Any = callback and callback(Progress(row["step"], dict(row), training.agent))
            if answer is True or answer is np.True_:
                break
            if saver and saver.is_due():
                saver.save()
        if saver:
            saver.save(with_agent=bool(caught))
    if folder and caught:
        raise KeyboardInterrupt(
            f"Stopped and saved at step {training.clock.steps:,}. Continue with: qwell resume "
            f"{folder.path}"
        )
    agent = training.best_agent()
    agent.history, agent.config = history, training.config
    agent.stop_reason, agent.on_twin = training.stop_reason or "callback", training.on_twin
    if folder and had_finished:  # nothing more was learnt, so the agent stays as it was shipped
        stored = tensors.read(folder.path / AGENT_FILE, "agent")[0]
        agent.parameters = runtime.placed(agent.parameters | stored, agent.q)
    elif folder:  # so that it is not lost if the simulator fails while it is scored
        agent.save(folder.path / AGENT_FILE)
    evaluation = score(agent, training.task, training.budget, lambda: training.evaluation_envs)
    if is_calibrated(training.config) and not had_finished:
        calibrate(evaluation)
    kept = diary.evidence() if diary else None
    return conclude(evaluation, folder.path if folder else None, report, kept)
