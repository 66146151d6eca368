"""Start a run, or carry one on."""

from pathlib import Path
from typing import Unpack, overload

from qwell.agent import Agent
from qwell.config import CODE_SETTINGS, ENV_ARGUMENTS, FREE_SETTINGS
from qwell.config.keywords import EnvSource, PathLike, Settings
from qwell.engine import settings as user_settings
from qwell.engine.callbacks import Callback, Monitoring
from qwell.engine.running import continue_run, start_run
from qwell.errors import InputError
from qwell.storage.run_folder import CONFIG_FILE, SEEDS_FILE


class TrainOptions(Settings, total=False):
    out: PathLike | None
    config: PathLike | None
    callback: Callback | None
    progress: bool
    report: bool


@overload
def train(
    env: EnvSource = None, *, seeds: None = None, **options: Unpack[TrainOptions]
) -> Agent: ...
@overload
def train(env: EnvSource = None, *, seeds: int, **options: Unpack[TrainOptions]) -> list[Agent]: ...
def train(
    env: EnvSource = None,
    *,
    seeds: int | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    report: bool = True,
    **settings: Unpack[Settings],
) -> Agent | list[Agent]:
    """Train an agent, with no settings needed.

    Args:
        env: A Gymnasium id, `file.py:Name`, a class or factory, an instance, or the path of a
            reward-matrix CSV.
        seeds: Train so many agents, counted from `seed`.
        out: A new folder for the run. Without it, nothing is written.
        config: A TOML file of settings, which keywords override.
        callback: Called with a `Progress` as training goes. Return True to stop.
        progress: Show a progress bar, if standard error is a terminal, or a notebook's live curve.
        report: Write report.html in the run folder.
        **settings: Any of those in docs/settings.md. `algo` is a preset that `qwell list` shows, or
            an algorithm built from `qwell.parts`.

    Returns:
        The latest agent, unless an earlier one was significantly better. Its `score` comes from
        fresh episodes, or from training's own where steps are costly. With `seeds`, a list of
        them, one for each seed.
    """
    given = user_settings.gather(config, {**settings, "seeds": seeds})
    path = None if out is None else Path(out)
    if path is None and settings.get("checkpoint_every") is not None:
        raise InputError("checkpoint_every needs a run folder to save in. Give one, with out=.")
    monitoring = Monitoring(callback, progress, report)
    if "seeds" not in given and ("ray" not in given or "actors" in given):
        return start_run(env, given, path, monitoring)  # which calls the loop in training/loop.py
    from qwell.engine.seeds import train_seeds

    return train_seeds(env, given, path, monitoring)


def resume(
    run: PathLike,
    *,
    env: EnvSource = None,
    callback: Callback | None = None,
    progress: bool = True,
    report: bool = True,
    **settings: Unpack[Settings],
) -> Agent | list[Agent]:
    """Continue a stopped run from its checkpoint, or extend a finished one.

    Args:
        run: The run's folder.
        env: The environment again, where it is your own code. Give `eval_env`, `algo`, `network`,
            `optimizer`, `loss` or `features` again likewise.
        callback: As for `train`.
        progress: As for `train`.
        report: As for `train`.
        **settings: `steps` or `episodes` is the new total. Those that shape learning are fixed.

    Returns:
        What `train` would.
    """
    path, monitoring = Path(run), Monitoring(callback, progress, report)
    changed = {name for name, value in settings.items() if value is not None}
    for name in changed - FREE_SETTINGS - CODE_SETTINGS - {*ENV_ARGUMENTS, "ray"}:
        raise InputError(f"{name} cannot change in mid-run. Leave it out, or start a new run.")
    if (path / SEEDS_FILE).is_file():
        from qwell.engine.seeds import resume_seeds

        return resume_seeds(path, env, settings, monitoring)
    if not (path / CONFIG_FILE).is_file():
        raise InputError(f"{path} is not a run folder: it has no {CONFIG_FILE}.")
    return continue_run(path, env, settings, monitoring)
