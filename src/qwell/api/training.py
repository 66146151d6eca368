"""Start a run, or carry one on."""

import os
from pathlib import Path
from typing import Any

from qwell.agent import Agent
from qwell.api import settings as user_settings
from qwell.api.concluding import conclude
from qwell.api.session import Callback, run_to_end
from qwell.config import BATCH_LEARNERS
from qwell.errors import InputError, import_extra
from qwell.loops.checkpoint import CODE_SETTINGS, FREE_SETTINGS, load_checkpoint, save_checkpoint
from qwell.loops.training import Training
from qwell.storage.run_folder import (
    AGENT_FILE,
    CHECKPOINT_FILE,
    CONFIG_FILE,
    RunFolder,
    require_unused,
)


def train(
    env: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    report: bool = True,
    **settings: Any,
) -> Agent:
    """Train an agent, with no settings needed.

    Args:
        env: A Gymnasium id, `file.py:Name`, a class or factory, an instance, or the path of a
            reward-matrix CSV.
        out: A new folder for the run. Without it, nothing is written.
        config: A TOML file of settings, which keywords override.
        callback: Called with a `Progress` as training goes. Return True to stop.
        progress: Show a progress bar, if standard error is a terminal, or a notebook's live curve.
        report: Write report.html in the run folder.
        **settings: Any of those in docs/settings.md.

    Returns:
        The latest agent, unless an earlier one was significantly better. Its `score` comes from
        fresh episodes.
    """
    given = user_settings.gather(config, settings)
    if out is not None:
        require_unused(Path(out))
    if given.get("tensorboard"):
        if out is None:
            raise InputError("tensorboard logs go in the run folder. Give one, with out=.")
        import_extra("tensorboardX", "tensorboard", "TensorBoard logging")
    with user_settings.open_task(env, given) as task:
        chosen = user_settings.config_for(task, given)
        if chosen.learner in BATCH_LEARNERS:
            from qwell.api.fitting import train_on_batch

            return conclude(train_on_batch(task, chosen, out), task, out, report)
        training = Training(task, chosen)
        if chosen.warm_start:
            from qwell.loops.warm_start import feed
            from qwell.offline.logs import read_log

            log = read_log(chosen.warm_start)
            task.layout.require_order(log.columns)
            feed(training, log.steps, log.layout)
        if out is None:
            return run_to_end(training, None, callback, progress)
        with RunFolder(Path(out)) as folder:
            require_unused(folder.path)  # another process may have got there first
            folder.begin(training.config)
            if chosen.warm_start:  # or a resume would start without it
                save_checkpoint(training, folder.path / CHECKPOINT_FILE)
            return run_to_end(training, folder, callback, progress, report)


def resume(
    run: str | os.PathLike[str],
    *,
    env: Any = None,
    callback: Callback | None = None,
    progress: bool = True,
    report: bool = True,
    **settings: Any,
) -> Agent:
    """Continue a stopped run from its checkpoint, or extend a finished one.

    Args:
        run: The run's folder.
        env: The environment again, where it is your own code. Give `network`, `optimizer`,
            `loss` or `features` again likewise.
        callback: As for `train`.
        progress: As for `train`.
        report: As for `train`.
        **settings: `steps` or `episodes` is the new total. Those that shape learning are fixed.
    """
    path = Path(run)
    if not (path / CONFIG_FILE).is_file():
        raise InputError(f"{path} is not a run folder: it has no {CONFIG_FILE}.")
    changed = {name for name, value in settings.items() if value is not None}
    for name in changed - FREE_SETTINGS - CODE_SETTINGS - {"env_args"}:
        raise InputError(f"{name} cannot change in mid-run. Leave it out, or start a new run.")
    with RunFolder(path) as folder:
        if (path / AGENT_FILE).exists() and not (path / CHECKPOINT_FILE).exists():
            raise InputError(
                f"{path} has an agent but no {CHECKPOINT_FILE}, so there is nothing to continue. "
                "A fit to a log or a batch has none; start a new run."
            )
        given = user_settings.gather(path / CONFIG_FILE, settings)
        if changed & {"steps", "episodes"} and "stop_at" not in changed:
            given.pop("stop_at", None)  # or a run that had got there would stop again at once
        with user_settings.open_task(env, given) as task:
            training = Training(task, user_settings.config_for(task, given))
            if (path / CHECKPOINT_FILE).exists():
                load_checkpoint(training, path / CHECKPOINT_FILE)
            if changed & {"steps", "episodes", "stop_at"}:
                training.reopen()
            folder.begin(training.config, training.clock.steps)
            return run_to_end(training, folder, callback, progress, report)
