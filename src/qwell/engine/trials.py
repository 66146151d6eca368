"""Optuna's trials, run side by side and a seed at a time."""

import sys
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from qwell.config import checked
from qwell.engine import settings as user_settings
from qwell.engine.jobs import Job, Runner
from qwell.engine.studying import (
    trial_of,
    with_curve,
)
from qwell.errors import InputError, import_extra
from qwell.studies.folder import Plan
from qwell.studies.search import Space, suggest

JOURNAL_FILE = "trials.jsonl"
MOST_TRIALS = 10_000
CURVE_SHARE = 0.2  # of a run's merit; it tells apart settings that all end at the top score
RANDOM_TRIALS, PRUNE_AFTER = 8, 4


def _open_journal(optuna: Any, path: Path) -> Any:
    """Optuna's storage, as far as it was written whole. The caller holds the folder's lock."""
    with path.open("ab+") as file:
        file.seek(0)
        whole = file.read().rfind(b"\n") + 1
        file.truncate(whole)  # or Optuna would append to a line that a kill left torn
    # Optuna's own lock outlives a killed process, and the next one would wait on it for ever.
    lock, journal = threading.Lock(), optuna.storages.journal
    try:
        return journal.JournalStorage(journal.JournalFileBackend(str(path), lock))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error


def open_study(folder: Path | None) -> Any:
    optuna = import_extra("optuna", "tune", "Tuning")
    storage = folder and _open_journal(optuna, folder / JOURNAL_FILE)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=PRUNE_AFTER)
    options = {"study_name": "qwell", "direction": "maximize", "load_if_exists": True}
    return optuna.create_study(storage=storage, pruner=pruner, **options)


def stored_plan(study: Any) -> Plan | None:
    if (stored := study.user_attrs.get("plan")) is None:
        return None
    return Plan(stored["env"], stored["settings"], {}, [], stored.get("format_version", 2))


class Search:
    def __init__(
        self,
        study: Any,
        plan: Plan,
        env: Any,
        given: dict[str, Any],
        space: Space,
        seeds: range,
    ) -> None:
        self._optuna = optuna = import_extra("optuna", "tune", "Tuning")
        self._env, self._given, self._space, self._seeds = env, given, space, seeds
        self.study = study
        if not stored_plan(study):
            study.set_user_attr("plan", asdict(plan))
        for trial in study.get_trials(
            states=[optuna.trial.TrialState.RUNNING]
        ):  # when it was stopped
            study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
        # A new seed for a study that goes on, or it would draw its first trials again.
        seed = (seeds[0] * MOST_TRIALS + len(study.trials)) % 2**32
        study.sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True
        )

    def counts(self) -> dict[str, int]:
        states = [trial.state.name for trial in self.study.trials]
        names = {"complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}
        return {name: states.count(state) for name, state in names.items()}

    def wave(self, runner: Runner, size: int, progress: bool) -> None:
        """So many trials side by side, a seed at a time, dropping those that fall behind."""
        states, live = self._optuna.trial.TrialState, {}
        # Closed again before the runs open their own, for a simulator that can exist only once.
        with user_settings.open_task(self._env, self._given) as task:
            for trial in (self.study.ask() for _ in range(size)):
                try:
                    settings = self._given | checked(suggest(trial, self._space))
                    live[trial] = (with_curve(task, settings), list[float]())
                except InputError:  # the draws conflict with each other or with the user's settings
                    self.study.tell(trial, state=states.FAIL)
        for rung, seed in enumerate(self._seeds):
            trials = list(live)
            jobs = [Job(self._env, live[trial][0] | {"seed": seed}) for trial in trials]
            for index, agent in sorted(runner.run(jobs), key=lambda each: each[0]):
                trial, merits = trials[index], live[trials[index]][1]
                if isinstance(agent, Exception):
                    self.study.tell(trial, state=states.FAIL)
                else:
                    run = trial_of(agent)
                    merits.append(
                        run.score + CURVE_SHARE * (np.mean(run.returns or run.score) - run.score)
                    )
                    trial.report(merit := float(np.mean(merits)), rung)
                    if seed == self._seeds[-1]:
                        self.study.tell(trial, merit)
                    elif trial.should_prune():
                        self.study.tell(trial, state=states.PRUNED)
                    else:
                        continue
                del live[trial]
                if progress:
                    outcome = (
                        agent
                        if isinstance(agent, Exception)
                        else f"{merit:.5g} over {rung + 1} of {len(self._seeds)} seeds"
                    )
                    print(f"trial {trial.number + 1}: {outcome}", file=sys.stderr)
