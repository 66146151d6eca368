"""One run, from its start or from its checkpoint to its end."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from qwell.agent import Agent
from qwell.config import BATCH_LEARNERS, Config
from qwell.engine import settings as user_settings
from qwell.engine.callbacks import Checkpointing, Logging, Monitoring, UserCallback
from qwell.engine.fingerprint import Fingerprint, refusal
from qwell.engine.finishing import finish_run, score_agent
from qwell.engine.progress import ProgressBar
from qwell.engine.snapshots import Snapshots
from qwell.envs.task import Task
from qwell.errors import InputError, import_extra
from qwell.evaluation.calibration import calibrate, is_calibrated
from qwell.runners.compiled_envs import CompiledRunner
from qwell.runners.lockstep import Lockstep
from qwell.storage import tensors
from qwell.storage.run_folder import (
    AGENT_FILE,
    CHECKPOINT_FILE,
    CONFIG_FILE,
    RunFolder,
    require_unused,
)
from qwell.system import runtime
from qwell.training.centring import restore_offsets
from qwell.training.checkpoint import load_checkpoint, save_checkpoint
from qwell.training.divergence import DivergenceCheck
from qwell.training.evaluating import PeriodicEvaluation
from qwell.training.loop import LoopCallback, Row, Training
from qwell.training.restarts import EpisodeRestarts


class _Interruption(LoopCallback):
    """Passes Ctrl-C on to a seed's thread, which no signal reaches."""

    def __init__(self, lockstep: Lockstep) -> None:
        self._lockstep = lockstep

    def after_iteration(self, row: Row) -> None:
        self.stop_reason = "signal" if self._lockstep.is_interrupted else None


def _train_and_score(
    training: Training,
    evaluation: PeriodicEvaluation,
    folder: RunFolder | None,
    monitoring: Monitoring,
    lockstep: Lockstep | None,
) -> Agent:
    """Run the training loop, in training/loop.py, with its callbacks, and conclude the run."""
    log = Logging(folder)
    snapshots = Snapshots(training, folder.path) if folder else None
    callbacks: list[LoopCallback] = [DivergenceCheck(training), evaluation, log]
    had_finished = bool(snapshots and snapshots.had_finished and training.stop_reason(callbacks))
    is_batch = training.config.learner in BATCH_LEARNERS
    if is_batch and not training.task.time_limit:
        callbacks.append(EpisodeRestarts(training))
    if snapshots and monitoring.report:
        callbacks.append(snapshots)
    if monitoring.callback:
        callbacks.append(UserCallback(monitoring.callback, training))
    if lockstep and isinstance(training.runner, CompiledRunner):
        lockstep.join(training.runner, training.algorithm)
        callbacks.append(_Interruption(lockstep))
    with contextlib.ExitStack() as stack:
        if folder and snapshots and not is_batch:
            checkpointing = Checkpointing(training, evaluation, folder, snapshots)
            callbacks.append(stack.enter_context(checkpointing))
        if monitoring.progress:
            callbacks.append(stack.enter_context(ProgressBar(training, evaluation, log.history)))
        stop_reason = training.run(callbacks)
    if stop_reason == "signal":
        raise KeyboardInterrupt

    agent = evaluation.best_agent()
    agent.history, agent.config = log.history, training.config
    agent.stop_reason, agent.on_twin = stop_reason, training.on_twin
    if folder and had_finished:  # nothing more was learnt, so the agent stays as it was shipped
        stored = tensors.read(folder.path / AGENT_FILE, "agent")[0]
        agent.parameters = runtime.placed(agent.parameters | stored, agent.q)
    elif folder:  # so that it is not lost if the simulator fails while it is scored
        agent.save(folder.path / AGENT_FILE)
    final = score_agent(agent, training.task, training.budget, lambda: evaluation.envs)
    if is_calibrated(training.config) and not had_finished:
        calibrate(final)
    evidence = snapshots.evidence() if snapshots else None
    return finish_run(final, folder.path if folder else None, monitoring.report, evidence)


@contextlib.contextmanager
def _opened(env: Any, given: Mapping[str, Any]) -> Iterator[tuple[Task, Config]]:
    """With Ray connected, if the run has actors."""
    given = dict(given)
    address = given.pop("ray", None)
    with contextlib.ExitStack() as ray, user_settings.open_task(env, given) as task:
        config = user_settings.config_for(task, given)
        if address and not config.actors:
            raise InputError("This run has no actors, so it goes on here. Leave ray out.")
        if config.actors:
            from qwell.parallel import cluster

            ray.enter_context(cluster.connected(address or cluster.LOCAL))
        yield task, config


def start_run(
    env: Any,
    given: Mapping[str, Any],
    out: Path | None,
    monitoring: Monitoring,
    lockstep: Lockstep | None = None,
) -> Agent:
    if out is not None:
        require_unused(out)
    if given.get("tensorboard"):
        if out is None:
            raise InputError("tensorboard logs go in the run folder. Give one, with out=.")
        import_extra("tensorboardX", "tensorboard", "TensorBoard logging")
    with _opened(env, given) as (task, chosen):
        fingerprint = out and Fingerprint.of(task, chosen, before_training=True)
        training = Training(task, chosen)
        evaluation = PeriodicEvaluation(training)
        if chosen.warm_start:
            from qwell.offline.logs import read_log
            from qwell.training.warm_start import feed

            log = read_log(chosen.warm_start)
            task.layout.require_order(log.columns)
            feed(training, log.steps, log.layout)
        if out is None or not fingerprint:
            return _train_and_score(training, evaluation, None, monitoring, lockstep)
        with RunFolder(out) as folder:
            require_unused(folder.path)  # another process may have got there first
            folder.begin(training.config)
            folder.enter_context(fingerprint.kept_in(out))
            if chosen.warm_start:  # or a resume would start without it
                save_checkpoint(training, evaluation, folder.path / CHECKPOINT_FILE)
            return _train_and_score(training, evaluation, folder, monitoring, lockstep)


def continue_run(
    path: Path,
    env: Any,
    settings: Mapping[str, Any],
    monitoring: Monitoring,
    lockstep: Lockstep | None = None,
) -> Agent:
    changed = {name for name, value in settings.items() if value is not None}
    with RunFolder(path) as folder:
        if (path / AGENT_FILE).exists() and not (path / CHECKPOINT_FILE).exists():
            raise InputError(
                f"{path} has an agent but no {CHECKPOINT_FILE}, so there is nothing to continue. "
                "A fit to a log or a batch has none; start a new run."
            )
        given = user_settings.gather_again(path / CONFIG_FILE, settings)
        with _opened(env, given) as (task, chosen):
            fingerprint, has_begun = Fingerprint.of(task, chosen), (path / CHECKPOINT_FILE).exists()
            edits = fingerprint.changes_since([path]) if has_begun else []
            if has_begun:
                restore_offsets(task, path / CHECKPOINT_FILE)
            training = Training(task, chosen)
            evaluation = PeriodicEvaluation(training)
            if has_begun:  # it names a changed setting or space, which says more than an edit does
                load_checkpoint(training, evaluation, path / CHECKPOINT_FILE)
            if edits:
                raise refusal(edits, path)
            if changed & {"steps", "episodes", "stop_at"}:
                training.extend()
                evaluation.record.solved = False
            folder.begin(training.config, training.clock.steps)
            with fingerprint.kept_in(path):
                return _train_and_score(training, evaluation, folder, monitoring, lockstep)
