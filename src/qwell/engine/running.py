"""One run, from its start or from its checkpoint to its end."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qwell.agent import Agent
from qwell.config import BATCH_LEARNERS, Config
from qwell.engine import settings as user_settings
from qwell.engine.concluding import conclude, score
from qwell.engine.fingerprint import Fingerprint, refusal
from qwell.engine.session import Monitoring, run_to_end
from qwell.envs.task import Task
from qwell.errors import InputError, import_extra
from qwell.loops.centring import restore_offsets
from qwell.loops.checkpoint import load_checkpoint, save_checkpoint
from qwell.loops.training import Training
from qwell.storage.run_folder import (
    AGENT_FILE,
    CHECKPOINT_FILE,
    CONFIG_FILE,
    RunFolder,
    require_unused,
)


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
    env: Any, given: Mapping[str, Any], out: Path | None, monitoring: Monitoring
) -> Agent:
    if out is not None:
        require_unused(out)
    if given.get("tensorboard"):
        if out is None:
            raise InputError("tensorboard logs go in the run folder. Give one, with out=.")
        import_extra("tensorboardX", "tensorboard", "TensorBoard logging")
    with _opened(env, given) as (task, chosen):
        keep_fingerprint: Callable[[Any], Any] = contextlib.nullcontext
        if out is not None:
            keep_fingerprint = Fingerprint.of(task, chosen, before_training=True).kept_in
        if chosen.learner in BATCH_LEARNERS:
            from qwell.engine.batch import train_on_batch

            agent = train_on_batch(task, chosen, out)
            with keep_fingerprint(out):
                return conclude(score(agent, task, chosen.steps), out, monitoring.report)
        training = Training(task, chosen)
        if chosen.warm_start:
            from qwell.loops.warm_start import feed
            from qwell.offline.logs import read_log

            log = read_log(chosen.warm_start)
            task.layout.require_order(log.columns)
            feed(training, log.steps, log.layout)
        if out is None:
            return run_to_end(training, None, monitoring)
        with RunFolder(out) as folder:
            require_unused(folder.path)  # another process may have got there first
            folder.begin(training.config)
            folder.enter_context(keep_fingerprint(out))
            if chosen.warm_start:  # or a resume would start without it
                save_checkpoint(training, folder.path / CHECKPOINT_FILE)
            return run_to_end(training, folder, monitoring)


def continue_run(
    path: Path, env: Any, settings: Mapping[str, Any], monitoring: Monitoring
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
            if has_begun:  # it names a changed setting or space, which says more than an edit does
                load_checkpoint(training, path / CHECKPOINT_FILE)
            if edits:
                raise refusal(edits, path)
            if changed & {"steps", "episodes", "stop_at"}:
                training.reopen()
            folder.begin(training.config, training.clock.steps)
            with fingerprint.kept_in(path):
                return run_to_end(training, folder, monitoring)
