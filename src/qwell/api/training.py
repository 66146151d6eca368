"""Start a run, or carry one on."""

import os
from pathlib import Path
from typing import Any

from qwell.config import ENV_ARGUMENTS
from qwell.engine import settings as user_settings
from qwell.engine.running import continue_run, start_run
from qwell.engine.session import Callback, Monitoring
from qwell.errors import InputError
from qwell.loops.checkpoint import CODE_SETTINGS, FREE_SETTINGS
from qwell.storage.run_folder import CONFIG_FILE, SEEDS_FILE


def train(
    env: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    report: bool = True,
    **settings: Any,
) -> Any:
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
        fresh episodes. With `seeds`, a list of them, one for each seed.
    """
    given, path = user_settings.gather(config, settings), None if out is None else Path(out)
    if path is None and settings.get("checkpoint_every") is not None:
        raise InputError("checkpoint_every needs a run folder to save in. Give one, with out=.")
    monitoring = Monitoring(callback, progress, report)
    if "seeds" not in given and ("ray" not in given or "actors" in given):
        return start_run(env, given, path, monitoring)
    from qwell.engine.seeds import train_seeds

    return train_seeds(env, given, path, monitoring)


def resume(
    run: str | os.PathLike[str],
    *,
    env: Any = None,
    callback: Callback | None = None,
    progress: bool = True,
    report: bool = True,
    **settings: Any,
) -> Any:
    """Continue a stopped run from its checkpoint, or extend a finished one.

    Args:
        run: The run's folder.
        env: The environment again, where it is your own code. Give `eval_env`, `network`,
            `optimizer`, `loss` or `features` again likewise.
        callback: As for `train`.
        progress: As for `train`.
        report: As for `train`.
        **settings: `steps` or `episodes` is the new total. Those that shape learning are fixed.
    """
    path, monitoring = Path(run), Monitoring(callback, progress, report)
    changed = {name for name, value in settings.items() if value is not None}
    for name in changed - FREE_SETTINGS - CODE_SETTINGS - {"eval_env", *ENV_ARGUMENTS, "ray"}:
        raise InputError(f"{name} cannot change in mid-run. Leave it out, or start a new run.")
    if (path / SEEDS_FILE).is_file():
        from qwell.engine.seeds import resume_seeds

        return resume_seeds(path, env, settings, monitoring)
    if not (path / CONFIG_FILE).is_file():
        raise InputError(f"{path} is not a run folder: it has no {CONFIG_FILE}.")
    return continue_run(path, env, settings, monitoring)
