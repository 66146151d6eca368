"""The search behind `tune`: its ranges, and its trials. This module needs the `tune` extra."""

import contextlib
import sys
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from qwell.agent import Agent
from qwell.config import Config, checked
from qwell.engine import settings as user_settings
from qwell.engine.jobs import Job, Runner
from qwell.engine.seeds import Experiment
from qwell.errors import InputError
from qwell.presets.translation import fixed_settings
from qwell.studies.comparing import with_curve
from qwell.studies.folder import StudyPlan
from qwell.studies.study import RunResult

JOURNAL_FILE = "trials.jsonl"
MOST_TRIALS = 10_000
RANDOM_TRIALS = 8  # before the sampler uses any results
PRUNE_AFTER = 4  # complete trials
CURVE_SHARE = 0.2  # of a run's merit; it tells apart settings that all end at the top score
WIDTHS = {"32": (32, 32), "64": (64, 64), "128": (128, 128), "256": (256, 256)}
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Range(NamedTuple):
    """A range that is searched on a log scale, in whole numbers if its ends are whole."""

    low: float
    high: float


SearchSpace = dict[str, Range | list[Any]]


def _around(value: float, factor: float, least: float = 0, most: float = float("inf")) -> Range:
    low = max(value / factor, least)
    high = min(max(value * factor, least), most)
    if isinstance(value, int):
        return Range(max(round(low), 1), max(round(high), 1))
    return Range(low, high)


def search_space(config: Config, fixed: Collection[str]) -> SearchSpace:
    """The preset keeps its parts. Settings that are `fixed` or have no effect are left out."""
    space: SearchSpace = {"gamma": sorted({0.9, 0.95, 0.98, 0.99, 0.995, 0.999, config.gamma})}
    space["learning_rate"] = _around(config.learning_rate, 10, most=1.0)
    if config.epsilon_schedule == "linear" and config.uses("epsilon_steps"):
        budget = config.steps or 1
        highest = config.epsilon_start / 2
        space["epsilon_steps"] = Range(max(budget // 50, 1), budget)
        space["epsilon_end"] = Range(min(0.002, highest), min(0.2, highest))
    if config.trace_decay is not None:
        space["trace_decay"] = sorted({0.3, 0.5, 0.65, 0.8, 0.9, 0.95, config.trace_decay})
    elif config.n_step > 1 and config.bootstrap != "none":
        space["n_step"] = Range(2, min(4 * config.n_step, 20))
    if config.learner == "network":
        space["batch_size"] = _around(config.batch_size, 2)
        space["train_every"] = _around(config.train_every, 3)
        if config.convolutions == "none":
            space["hidden"] = list(WIDTHS)
        space["target_every"] = _around(config.target_every, 8, least=config.rollout_steps)
    if config.curiosity:
        space["curiosity"] = _around(config.curiosity, 5)
    space["tilings"] = [4, 8, 16, 32]
    if config.features in ("tiles", "rbf", "grid") and not config.grid_step:
        space["bins"] = Range(3, 16)
    space["order"] = Range(2, 7)
    if config.algorithm:
        fixed = {*fixed, *fixed_settings(config.algorithm)}
    return {name: each for name, each in space.items() if name not in fixed and config.uses(name)}


def suggest(trial: optuna.Trial, space: SearchSpace) -> dict[str, Any]:
    """An Optuna trial's choices, as settings."""
    chosen: dict[str, Any] = {}
    for name, each in space.items():
        if not isinstance(each, Range):
            chosen[name] = trial.suggest_categorical(name, each)
        elif isinstance(each.low, int):
            chosen[name] = trial.suggest_int(name, each.low, int(each.high), log=True)
        else:
            chosen[name] = trial.suggest_float(name, each.low, each.high, log=True)
    return as_settings(chosen)


def as_settings(chosen: dict[str, Any]) -> dict[str, Any]:
    """Round Optuna's floats to three digits, and turn its name for `hidden` into widths."""
    settings = {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in chosen.items()}
    if "hidden" in chosen:
        settings["hidden"] = WIDTHS[chosen["hidden"]]
    return settings


@contextlib.contextmanager
def quiet_logging() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _open_journal(path: Path) -> JournalStorage:
    """The caller holds the folder's lock."""
    with path.open("ab+") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)  # drop a last line that a kill cut short
    # Optuna's own lock outlives a killed process, and the next one would wait on it for ever.
    try:
        return JournalStorage(JournalFileBackend(str(path), threading.Lock()))  # type: ignore[arg-type]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error


class Trials:
    """The trials so far, kept in the folder's journal or else in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.study = optuna.create_study(
            storage=_open_journal(folder / JOURNAL_FILE) if folder else None,
            pruner=optuna.pruners.MedianPruner(n_startup_trials=PRUNE_AFTER),
            study_name="qwell",
            direction="maximize",
            load_if_exists=True,
        )

    def stored_plan(self) -> StudyPlan | None:
        stored = self.study.user_attrs.get("plan")
        if stored is None:
            return None
        return StudyPlan(stored["env"], stored["settings"], {}, [], stored.get("format_version", 2))

    def begin(self, plan: StudyPlan, seed: int) -> None:
        """Get ready to run trials. Any that were under way when the search stopped have failed."""
        if not self.stored_plan():
            self.study.set_user_attr("plan", asdict(plan))
        for trial in self.study.get_trials(states=[TrialState.RUNNING]):
            self.study.tell(trial.number, state=TrialState.FAIL)
        # A search that goes on needs a new seed, or it would draw its first trials again.
        seed = (seed * MOST_TRIALS + len(self.study.trials)) % 2**32
        self.study.sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True
        )

    def counts(self) -> dict[str, int]:
        return {name: len(self.study.get_trials(states=[state])) for name, state in STATES.items()}

    def run_batch(
        self, size: int, space: SearchSpace, experiment: Experiment, runner: Runner, progress: bool
    ) -> None:
        """Run `size` trials side by side, a seed at a time, and prune those that fall behind."""
        env, given, seeds, _ = experiment
        running = {}
        # The task closes before the runs open their own, since a simulator may allow only one.
        with user_settings.open_task(env, given) as task:
            for _ in range(size):
                trial = self.study.ask()
                try:
                    running[trial] = with_curve(task, given | checked(suggest(trial, space)))
                except InputError:  # the draws conflict with each other or with the user's settings
                    self.study.tell(trial, state=TrialState.FAIL)
        merits = defaultdict(list)
        for index, seed in enumerate(seeds):
            jobs = {trial: Job(env, each | {"seed": seed}) for trial, each in running.items()}
            agents = dict(runner.run(jobs))
            for trial in jobs:  # in a fixed order, since pruning depends on the earlier trials
                agent = agents[trial]
                if isinstance(agent, Exception):
                    self.study.tell(trial, state=TrialState.FAIL)
                    outcome = str(agent)
                else:
                    merits[trial].append(_merit(agent))
                    merit = float(np.mean(merits[trial]))
                    trial.report(merit, index)
                    if seed == seeds[-1]:
                        self.study.tell(trial, merit)
                    elif trial.should_prune():
                        self.study.tell(trial, state=TrialState.PRUNED)
                    else:
                        continue
                    outcome = f"{merit:.5g} over {index + 1} of {len(seeds)} seeds"
                del running[trial]
                if progress:
                    print(f"trial {trial.number + 1}: {outcome}", file=sys.stderr)


def _merit(agent: Agent) -> float:
    """The final score, moved a little towards the mean height of the learning curve."""
    run = RunResult.of(agent.score, agent.history, agent.findings)
    return run.score + CURVE_SHARE * (float(np.mean(run.returns or run.score)) - run.score)
