"""The trials of `tune`, as an Optuna study. This module needs the `tune` extra."""

import contextlib
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from qwell.agent import Agent
from qwell.config import checked
from qwell.engine import settings as user_settings
from qwell.engine.jobs import Job, Runner
from qwell.engine.seeds import Experiment
from qwell.errors import InputError
from qwell.studies.comparing import with_curve
from qwell.studies.folder import StudyPlan
from qwell.studies.search_space import SearchSpace, suggest
from qwell.studies.study import RunResult

JOURNAL_FILE = "trials.jsonl"
MOST_TRIALS = 10_000
RANDOM_TRIALS = 8  # before the sampler uses any results
PRUNE_AFTER = 4  # complete trials
CURVE_SHARE = 0.2  # of a run's merit; it tells apart settings that all end at the top score
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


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


class Search:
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
