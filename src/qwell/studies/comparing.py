"""`compare` and `ablate`: train every variant on every seed."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from qwell.config import BATCH_LEARNERS, Config, recorded
from qwell.config.keywords import EnvSource, OwnAlgorithm, PathLike, Settings
from qwell.engine import settings as user_settings
from qwell.engine.fingerprint import unchanged_seeds
from qwell.engine.jobs import Job, Runner, failure
from qwell.engine.seeds import Experiment, writing_to
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.report.evidence import REPORT_FILE
from qwell.storage.run_folder import STUDY_FILE, require_unused
from qwell.studies.folder import StudyPlan, Variants, read_result, run_path, with_earlier_choices
from qwell.studies.study import CURVE_POINTS, RunResult, Study
from qwell.studies.variants import ablations, variants_of

DEFAULT_STEPS = 100_000
DEFAULT_SEEDS = 10
MOST_SEEDS = 200
REMEDY = "Run the same command with --out {} to continue."


def compare(
    env: EnvSource,
    algos: Sequence[str] | Mapping[str, "Mapping[str, object] | OwnAlgorithm"],
    seeds: int | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Unpack[Settings],
) -> Study:
    """Train each variant on each seed, and measure the others against the first.

    Args:
        env: As for `train`.
        algos: Texts such as `dqn`, `dqn,n_step=3` or `mine.toml`; or a name for each variant,
            with its `algo` or with the settings that make it differ.
        seeds: How many, counted from `seed`; 10 unless given.
        out: A folder for the runs and the page. Given again, the study continues.
        config: A TOML file of settings.
        progress: Print a line for each run, on standard error.
        **settings: As for `train`, for every variant. `steps` is 100,000 unless given.

    Returns:
        A study, with a row for each variant.
    """
    given = shared_settings(config, {**settings, "seeds": seeds})
    variants = variants_of(algos)
    return run_study(Experiment.of(env, given, DEFAULT_SEEDS), variants, out, progress)


def ablate(
    env: EnvSource,
    seeds: int | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Unpack[Settings],
) -> Study:
    """As `compare`, for `algo` (dqn unless given) with each of its parts switched off in turn."""
    given = {"algo": "dqn"} | shared_settings(config, {**settings, "seeds": seeds})
    experiment = Experiment.of(env, given, DEFAULT_SEEDS)
    with user_settings.open_task(env, given) as task:
        whole = user_settings.config_for(task, experiment.settings | {"seed": experiment.seeds[0]})
    return run_study(experiment, ablations(whole), out, progress)


def shared_settings(config: PathLike | None, keywords: Mapping[str, object]) -> dict[str, Any]:
    given = user_settings.gather(config, keywords)
    refused = sorted(given.keys() & {"episodes", "seconds", "stop_at"})
    if refused:
        raise InputError(
            f"A study gives every run the same steps, so it has no {refused[0]}. Give steps."
        )
    return {"steps": DEFAULT_STEPS} | given


def require_count(name: str, count: object, most: int) -> None:
    if not (isinstance(count, int) and 1 <= count <= most):
        raise InputError(f"{name}={count!r} is impossible. Give a number from 1 to {most}.")


def with_curve(task: Task, settings: dict[str, Any]) -> dict[str, Any]:
    """Add enough evaluations for a learning curve, and refuse bad settings before any run."""
    if user_settings.config_for(task, settings).learner in BATCH_LEARNERS:
        return settings
    return {"evaluate_every": max(settings["steps"] // CURVE_POINTS, 1)} | settings


def run_study(
    experiment: Experiment,
    variants: Variants,
    out: PathLike | None,
    progress: bool,
    runner: Runner | None = None,
) -> Study:
    """Start a study, or continue the one in `out`. Nothing is written until it has been checked."""
    env, given, seeds, ray = experiment
    require_count("seeds", len(seeds), MOST_SEEDS)
    folder = None if out is None else Path(out)
    stored = None
    changes = variants
    if folder and (folder / STUDY_FILE).exists():
        stored = StudyPlan.read(folder)
        given = stored.as_meant(given)
        variants = {name: stored.as_meant(each, name) for name, each in variants.items()}
        changes = with_earlier_choices(variants, given, folder)
    elif folder:
        require_unused(folder)
    with user_settings.open_task(env, given) as task:
        merged = user_settings.settings_of_variants(task, given, changes, is_new=not stored)
    settings, configs = {}, []
    for name, each in merged.items():
        # A variant may shape its task: one may factor the actions, and another list them.
        with user_settings.open_task(env, each) as task:
            settings[name] = with_curve(task, each)
            configs.append(user_settings.config_for(task, settings[name]))
    with contextlib.ExitStack() as stack:
        with user_settings.open_task(env, given) as task:
            differences = {name: recorded(each) for name, each in variants.items()}
            plan = StudyPlan(task.name, recorded(given), differences, list(seeds))
            if folder and stored:
                plan.require_same(stored, folder, user_settings.unused_by_all(task, configs))
                plan.format_version = stored.format_version  # which says what None means in it
            if runner is None:
                runner = stack.enter_context(Runner(task, configs, len(seeds) * len(configs), ray))
        if folder:
            stack.enter_context(writing_to(folder, is_new=not stored, remedy=REMEDY.format(folder)))
            _save_plan(plan, folder, env, settings, configs)
        jobs = {}
        for seed in seeds:  # seed by seed, so that a study cut short has as many of each variant
            for name, each in settings.items():
                path = folder and run_path(folder, name, seed)
                jobs[name, seed] = Job(env, each | {"seed": seed}, path)
        results = _results_of(jobs, runner, progress)
        runs = {name: [results[name, seed] for seed in seeds] for name in variants}
        study = Study(plan.env, plan.settings, plan.seeds, runs)
        if folder:
            study.write(folder / REPORT_FILE)
    return study


def _save_plan(
    plan: StudyPlan, folder: Path, env: EnvSource, settings: Variants, configs: list[Config]
) -> None:
    """Save the plan and each variant's fingerprint, unless code was edited since the last runs."""
    fingerprints = {}
    for name, config in zip(settings, configs, strict=True):
        parent = run_path(folder, name, 0).parent
        with user_settings.open_task(env, settings[name]) as task:
            fingerprints[parent] = unchanged_seeds(task, config, parent, folder)
    plan.save(folder)
    for parent, fingerprint in fingerprints.items():
        fingerprint.save(parent)


def _results_of(
    jobs: Mapping[tuple[str, int], Job], runner: Runner, progress: bool
) -> dict[tuple[str, int], RunResult]:
    """Read the runs that have finished, and run the others."""
    stored = {key: read_result(job.path) for key, job in jobs.items() if job.path}
    results = {key: result for key, result in stored.items() if result}
    if progress and results:
        print(f"Keeping {len(results)} finished runs.", file=sys.stderr)
    unfinished = {key: job for key, job in jobs.items() if key not in results}
    for (name, seed), agent in runner.run(unfinished):
        if isinstance(agent, Exception):
            raise failure(agent, f"{name}, on seed {seed},")
        results[name, seed] = result = RunResult.of(agent.score, agent.history, agent.findings)
        if progress:
            done = f"{len(results)}/{len(jobs)}"
            print(f"[{done}] {name}, seed {seed}: {result.score:.5g}", file=sys.stderr)
    return results
