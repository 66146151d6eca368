"""Train variants over many seeds, and compare them."""

from collections.abc import Mapping, Sequence
from typing import Any

from qwell.engine import settings as user_settings
from qwell.engine.studying import File, run_study, shared_settings
from qwell.errors import InputError
from qwell.studies.study import Study
from qwell.studies.variants import ablations, parse_variants

SHARED = {"steps", "seed", "seeds", "ray", "env"}


def compare(
    env: Any,
    algos: Sequence[str] | Mapping[str, Mapping[str, Any]],
    seeds: int | None = None,
    *,
    out: File = None,
    config: File = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Train each variant on each seed, and measure the others against the first.

    Args:
        env: As for `train`.
        algos: Texts such as `dqn`, `dqn,n_step=3` or `mine.toml`; or a name for each variant
            with the settings that make it differ.
        seeds: How many, counted from `seed`; 10 unless given.
        out: A folder for the runs and the page. Given again, the study continues.
        config: A TOML file of settings.
        progress: Print a line for each run, on standard error.
        **settings: As for `train`, for every variant. `steps` is 100,000 unless given.
    """
    given = shared_settings(config, settings | {"seeds": seeds})
    if not isinstance(algos, Mapping):
        algos = parse_variants([algos] if isinstance(algos, str) else algos)
    variants = {}
    for name, each in algos.items():
        changes = dict(each)
        found = user_settings.gather(changes.pop("config", None), changes)
        # A run's or a tuning's file names these too, and there the study's own stand.
        variants[str(name)] = {k: v for k, v in found.items() if k in changes or k not in SHARED}
    if len(variants) < 2:
        raise InputError("A comparison needs two different variants, such as dqn and double-dqn.")
    for name in set().union(*variants.values()) & SHARED:
        raise InputError(f"{name} must be the same for every variant. Give it once, for all.")
    return run_study(env, variants, given, out, progress)


def ablate(
    env: Any,
    seeds: int | None = None,
    *,
    out: File = None,
    config: File = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """As `compare`, for `algo` (dqn unless given) with each of its parts switched off in turn."""
    given = {"algo": "dqn"} | shared_settings(config, settings | {"seeds": seeds})
    with user_settings.open_task(env, given) as task:
        own = {name: value for name, value in given.items() if name not in ("seeds", "ray")}
        variants = ablations(user_settings.config_for(task, own))
    return run_study(env, variants, given, out, progress)
