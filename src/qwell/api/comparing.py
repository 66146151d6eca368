"""Train variants over many seeds, and compare them."""

import contextlib
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qwell.api import settings as user_settings
from qwell.api.training import resume, train
from qwell.config import BATCH_LEARNERS, is_code, name_of, storable
from qwell.errors import InputError, RunError
from qwell.report.evidence import REPORT_FILE
from qwell.storage.run_folder import CHECKPOINT_FILE, RunFolder, require_unused
from qwell.studies.folder import STUDY_FILE, Plan, read_trial, run_path
from qwell.studies.study import CURVE_POINTS, Study, Trial
from qwell.studies.variants import Variants, ablations

STEPS = 100_000  # where no budget is given
MOST_SEEDS = 200

File = str | os.PathLike[str] | None


def _shared(config: File, settings: Mapping[str, Any]) -> dict[str, Any]:
    given = user_settings.gather(config, settings)
    for name in given.keys() & {"episodes", "stop_at"}:
        raise InputError(
            f"A study gives every run the same steps, so it has no {name}. Give steps."
        )
    return {"steps": STEPS} | given


def _recorded(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {k: name_of(v) if is_code(k, v) else storable(v) for k, v in settings.items()}


def _trial(env: Any, settings: dict[str, Any], path: Path | None) -> Trial:
    if path and (trial := read_trial(path)):
        return trial
    if path and (path / CHECKPOINT_FILE).exists():
        again = {k: v for k, v in settings.items() if is_code(k, v) or k == "env_args"}
        agent = resume(path, env=env, progress=False, report=False, **again)
    else:
        if path and path.exists():  # it was stopped before its first checkpoint
            shutil.rmtree(path)
        agent = train(env, out=path, progress=False, report=False, **settings)
    assert agent.score is not None
    return Trial.of(agent.score.mean, agent.history, [each.kind for each in agent.findings])


def _run(
    env: Any, variants: Variants, given: dict[str, Any], count: int, out: File, progress: bool
) -> Study:
    if not (isinstance(count, int) and 1 <= count <= MOST_SEEDS):
        raise InputError(f"seeds={count!r} is impossible. Give a number from 1 to {MOST_SEEDS}.")
    env = user_settings.environment(env, given.pop("env", None))
    first = given.pop("seed", 0)
    seeds, full = list(range(first, first + count)), {}
    with user_settings.open_task(env, given) as task:
        for name, changes in variants.items():  # refused now, not after an hour
            full[name] = given | changes
            if user_settings.config_for(task, full[name]).learner not in BATCH_LEARNERS:
                full[name].setdefault("evaluate_every", max(given["steps"] // CURVE_POINTS, 1))
    changed = {name: _recorded(changes) for name, changes in variants.items()}
    plan = Plan(task.name, _recorded(given), changed, seeds)
    folder = None if out is None else Path(out)
    if len({run_path(Path(), name.lower(), 0) for name in variants}) < len(variants):
        raise InputError("Two variants' names differ only in case or punctuation. Rename one.")
    if folder and not (folder / STUDY_FILE).exists():
        require_unused(folder)
    trials: dict[str, list[Trial]] = {name: [] for name in variants}
    with RunFolder(folder) if folder else contextlib.nullcontext():
        if folder:
            if (folder / STUDY_FILE).exists():
                plan.require_same(Plan.read(folder), folder)
            plan.save(folder)
        for seed in seeds:  # seed by seed, so that a study cut short is still even
            for name, settings in full.items():
                path = run_path(folder, name, seed) if folder else None
                try:
                    trial = _trial(env, settings | {"seed": seed}, path)
                except RunError as error:
                    raise RunError(f"{name} failed on seed {seed}: {error}") from error
                except KeyboardInterrupt:
                    advice = (
                        f" Run the same command with --out {folder} to continue." if folder else ""
                    )
                    raise KeyboardInterrupt(f"Stopped.{advice}") from None
                trials[name].append(trial)
                if progress:
                    done = f"{sum(map(len, trials.values()))}/{len(seeds) * len(full)}"
                    print(f"[{done}] {name}, seed {seed}: {trial.score:.5g}", file=sys.stderr)
        study = Study(plan.env, plan.settings, seeds, trials)
        if folder:
            study.write(folder / REPORT_FILE)
    return study


def compare(
    env: Any,
    algos: Sequence[str] | Mapping[str, Mapping[str, Any]],
    seeds: int = 10,
    *,
    out: File = None,
    config: File = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Train each variant on each seed, and measure the others against the first.

    Args:
        env: As for `train`.
        algos: Presets, or a name for each variant with the settings that make it differ.
        seeds: How many, counted from `seed`.
        out: A folder for the runs and the page. Given again, the study continues.
        config: A TOML file of settings.
        progress: Print a line for each run, on standard error.
        **settings: As for `train`, for every variant. `steps` is 100,000 unless given.
    """
    given = _shared(config, settings)
    if isinstance(algos, Mapping):
        variants = {str(name): user_settings.gather(None, each) for name, each in algos.items()}
    else:
        variants = {name: {"algo": name} for name in ([algos] if isinstance(algos, str) else algos)}
    if len(variants) < 2:
        raise InputError("A comparison needs two different variants, such as dqn and double-dqn.")
    for name in {name for each in variants.values() for name in each} & {"steps", "seed", "env"}:
        raise InputError(f"{name} must be the same for every variant. Give it once, for all.")
    return _run(env, variants, given, seeds, out, progress)


def ablate(
    env: Any,
    seeds: int = 10,
    *,
    out: File = None,
    config: File = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """As `compare`, for `algo` (dqn unless given) with each of its parts switched off in turn."""
    given = {"algo": "dqn"} | _shared(config, settings)
    with user_settings.open_task(env, given) as task:
        variants = ablations(user_settings.config_for(task, given))
    return _run(env, variants, given, seeds, out, progress)
