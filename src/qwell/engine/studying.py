"""A study from its plan to its outcome: every variant on every seed."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from qwell.agent import Agent
from qwell.config import BATCH_LEARNERS, Config, recorded
from qwell.engine import settings as user_settings
from qwell.engine.fingerprint import Fingerprint, unchanged_seeds
from qwell.engine.jobs import Job, Runner, failure
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.report.evidence import REPORT_FILE
from qwell.storage.run_folder import STUDY_FILE, RunFolder, require_unused
from qwell.studies.folder import Plan, chosen_by_preset, read_trial, run_path
from qwell.studies.study import CURVE_POINTS, Study, Trial
from qwell.studies.variants import Variants

STEPS = 100_000  # where no budget is given
SEEDS, MOST_SEEDS = 10, 200

File = str | os.PathLike[str] | None


def shared_settings(config: File, settings: Mapping[str, Any]) -> dict[str, Any]:
    given = user_settings.gather(config, settings)
    for name in given.keys() & {"episodes", "stop_at"}:
        raise InputError(
            f"A study gives every run the same steps, so it has no {name}. Give steps."
        )
    return {"steps": STEPS} | given


def trial_of(agent: Agent) -> Trial:
    assert agent.score is not None
    return Trial.of(agent.score.mean, agent.history, [each.kind for each in agent.findings])


def with_curve(task: Task, settings: dict[str, Any]) -> dict[str, Any]:
    """Settings that evaluate often enough for a curve, refused now and not after an hour."""
    if user_settings.config_for(task, settings).learner in BATCH_LEARNERS:
        return settings
    return {"evaluate_every": max(settings["steps"] // CURVE_POINTS, 1)} | settings


@contextlib.contextmanager
def continuable(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        advice = f" Run the same command with --out {folder} to continue." if folder else ""
        raise KeyboardInterrupt(f"Stopped.{advice}") from None


def _fill(
    trials: dict[tuple[str, int], Any],
    jobs: Mapping[tuple[str, int], Job],
    runner: Runner,
    progress: bool,
) -> None:
    keys = [key for key, trial in trials.items() if trial is None]
    if progress and (kept := len(trials) - len(keys)):
        print(f"Keeping {kept} finished runs.", file=sys.stderr)
    for count, (index, agent) in enumerate(runner.run([jobs[key] for key in keys]), 1):
        name, seed = keys[index]
        if isinstance(agent, Exception):
            raise failure(agent, f"{name}, on seed {seed},")
        trials[name, seed] = trial = trial_of(agent)
        if progress:
            done = f"{len(trials) - len(keys) + count}/{len(trials)}"
            print(f"[{done}] {name}, seed {seed}: {trial.score:.5g}", file=sys.stderr)


def _with_earlier_choices(variants: Variants, given: Mapping[str, Any], folder: Path) -> Variants:
    """So that the runs to come are like those that the folder has."""
    kept = {}
    for name, changes in variants.items():
        chosen = chosen_by_preset(folder, name, {**given, **changes}.get("algo", "auto"))
        kept[name] = {k: v for k, v in chosen.items() if k not in given} | changes
    return kept


def _fingerprint(
    env: Any, settings: dict[str, Any], config: Config, parent: Path, folder: Path
) -> Fingerprint:
    """On a task of the variant's own, since its settings may shape it."""
    with user_settings.open_task(env, settings) as task:
        return unchanged_seeds(task, config, parent, folder)


def run_study(
    env: Any,
    variants: Variants,
    given: dict[str, Any],
    out: File,
    progress: bool,
    runner: Runner | None = None,
) -> Study:
    if (count := given.pop("seeds", SEEDS)) > MOST_SEEDS:
        raise InputError(f"seeds={count!r} is impossible. Give a number from 1 to {MOST_SEEDS}.")
    env, ray = user_settings.environment(env, given.pop("env", None)), given.pop("ray", None)
    seeds = list(range(first := given.pop("seed", 0), first + count))
    folder = None if out is None else Path(out)
    if len({run_path(Path(), name.lower(), 0) for name in variants}) < len(variants):
        raise InputError("Two variants' names differ only in case or punctuation. Rename one.")
    stored, pinned = None, variants
    if folder and (folder / STUDY_FILE).exists():
        stored = Plan.read(folder)
        given = stored.as_meant(given)
        variants = {name: stored.as_meant(each, name) for name, each in variants.items()}
        pinned = _with_earlier_choices(variants, given, folder)
    elif folder:
        require_unused(folder)
    with contextlib.ExitStack() as stack:
        with user_settings.open_task(env, given) as task:
            merged = user_settings.settings_of_variants(task, given, pinned, is_new=not stored)
            full = {name: with_curve(task, each) for name, each in merged.items()}
            configs = [user_settings.config_for(task, each) for each in full.values()]
            changed = {name: recorded(changes) for name, changes in variants.items()}
            plan = Plan(task.name, recorded(given), changed, seeds)
            if folder and stored:
                plan.require_same(stored, folder, user_settings.unused_by_all(task, configs))
                plan.format_version = stored.format_version  # which says what None means in it
            runner = runner or stack.enter_context(Runner(task, configs, count * len(full), ray))
        if folder:
            stack.enter_context(RunFolder(folder))
            if not stored:
                require_unused(folder)  # another process may have got there first
            parents = [run_path(folder, name, 0).parent for name in full]
            fingerprints = {
                parent: _fingerprint(env, settings, config, parent, folder)
                for parent, settings, config in zip(parents, full.values(), configs, strict=True)
            }
            plan.save(folder)
            for parent, fingerprint in fingerprints.items():
                fingerprint.save(parent)
        jobs = {  # seed by seed, so that a study cut short is still even
            (name, seed): Job(
                env, settings | {"seed": seed}, folder and run_path(folder, name, seed)
            )
            for seed in seeds
            for name, settings in full.items()
        }
        trials: dict[tuple[str, int], Any] = {
            key: job.path and read_trial(job.path) for key, job in jobs.items()
        }
        with continuable(folder):
            _fill(trials, jobs, runner, progress)
        by_name = {name: [trials[name, seed] for seed in seeds] for name in variants}
        study = Study(plan.env, plan.settings, seeds, by_name)
        if folder:
            study.write(folder / REPORT_FILE)
    return study
