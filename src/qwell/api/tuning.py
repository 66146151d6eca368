"""Search for better settings with Optuna, and confirm the winner on seeds that had no say."""

import contextlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qwell.api import settings as user_settings
from qwell.api.comparing import (
    MOST_SEEDS,
    File,
    recorded,
    run_study,
    shared_settings,
    trial_of,
    with_curve,
)
from qwell.api.jobs import Job, Runner
from qwell.config import checked
from qwell.envs.task import Task
from qwell.errors import InputError, RunError, import_extra
from qwell.storage.run_folder import RunFolder, require_unused
from qwell.storage.settings_file import write_settings
from qwell.studies.folder import Plan
from qwell.studies.search import Space, as_settings, search_space, suggest
from qwell.studies.study import Study

JOURNAL_FILE, BEST_FILE = "trials.jsonl", "best.toml"
FRESH_SEEDS = 1_000_000  # past the first seed, where those of the confirmation begin
CURVE_SHARE = 0.2  # of a run's merit; it tells apart settings that all end at the top score
RANDOM_TRIALS, PRUNE_AFTER = 8, 4
WAVES = 6  # so that the same seed gives the same search on any machine
MOST_TRIALS = 10_000


@dataclass(repr=False)
class Tuning:
    settings: dict[str, Any]  # the winner's, where they are not the preset's
    confirmation: Study  # "defaults" and then "tuned", on fresh seeds
    trials: dict[str, int]  # how many were complete, pruned and failed
    file: Path | None

    @property
    def confirmed(self) -> bool:
        return self.confirmation.beats_first("tuned")

    def as_json(self) -> dict[str, Any]:
        facts = {"settings": self.settings, "confirmed": self.confirmed, "trials": self.trials}
        return facts | {
            "config": self.file and str(self.file),
            "confirmation": self.confirmation.as_json(),
        }

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {state}" for state, count in self.trials.items())
        lines = [
            f"Trials: {counts}. The best:",
            *(f"  {k} = {v}" for k, v in self.settings.items()),
        ]
        verdict = "beat the defaults" if self.confirmed else "did not clearly beat the defaults"
        return "\n".join(
            [*lines, "", str(self.confirmation), f"On fresh seeds, these settings {verdict}."]
        )

    __repr__ = __str__


class _Search:
    def __init__(
        self,
        task: Task,
        env: Any,
        given: dict[str, Any],
        space: Space,
        seeds: range,
        folder: Path | None,
    ) -> None:
        self._optuna = optuna = import_extra("optuna", "tune", "Tuning")
        self._task, self._env, self._given, self._space, self._seeds = (
            task,
            env,
            given,
            space,
            seeds,
        )
        journal = optuna.storages.journal
        storage = folder and journal.JournalStorage(
            journal.JournalFileBackend(str(folder / JOURNAL_FILE))
        )
        pruner = optuna.pruners.MedianPruner(n_startup_trials=PRUNE_AFTER)
        options = {"study_name": "qwell", "direction": "maximize", "load_if_exists": True}
        self.study = study = optuna.create_study(storage=storage, pruner=pruner, **options)
        plan = Plan(task.name, recorded(given) | {"seeds": list(seeds)}, {}, [])
        stored = study.user_attrs.get("plan", {"env": plan.env, "settings": plan.settings})
        plan.require_same(Plan(stored["env"], stored["settings"], {}, []), folder or Path())
        study.set_user_attr("plan", stored)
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
        for trial in (self.study.ask() for _ in range(size)):
            try:
                live[trial] = (
                    with_curve(self._task, self._given | checked(suggest(trial, self._space))),
                    list[float](),
                )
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


def tune(
    env: Any,
    trials: int = 24,
    *,
    confirm_seeds: int = 10,
    out: str | os.PathLike[str] | None = None,
    config: File = None,
    progress: bool = True,
    **settings: Any,
) -> Tuning:
    """Search around a preset's settings, and then compare the best with the defaults.

    Args:
        env: As for `train`.
        trials: How many sets of settings to try in all.
        confirm_seeds: The fresh seeds on which the winner meets the defaults.
        out: A folder for the trials, the comparison and best.toml. Given again, the search goes on.
        config: A TOML file of settings.
        progress: Print a line for each trial, on standard error.
        **settings: As for `train`; any that you give are not searched. `seeds` is the number for
            each trial, 3 unless given, and `steps` is 100,000 unless given.
    """
    for name, count, most in (
        ("trials", trials, MOST_TRIALS),
        ("confirm_seeds", confirm_seeds, MOST_SEEDS),
    ):
        if not (isinstance(count, int) and 1 <= count <= most):
            raise InputError(f"{name}={count!r} is impossible. Give a number from 1 to {most}.")
    optuna = import_extra("optuna", "tune", "Tuning")
    given, folder = shared_settings(config, settings), None if out is None else Path(out)
    env, ray = user_settings.environment(env, given.pop("env", None)), given.pop("ray", None)
    if given.get("tensorboard"):
        raise InputError("Trials keep no run folders, so tune has no tensorboard. Leave it out.")
    seeds = range(first := given.pop("seed", 0), first + given.pop("seeds", 3))
    if folder and not (folder / JOURNAL_FILE).exists():
        require_unused(folder)
    with contextlib.ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        task = stack.enter_context(user_settings.open_task(env, given))
        defaults = user_settings.config_for(task, given)
        if not (space := search_space(defaults, given)):
            raise InputError("Every setting that could be searched is given. Leave some unset.")
        given["algo"], learner = defaults.algo, {"learner": defaults.learner}
        runner = stack.enter_context(Runner(task, [defaults], max(trials, confirm_seeds), ray))
        if folder:
            stack.enter_context(RunFolder(folder))
        search = _Search(task, env, given | learner, space, seeds, folder)
        try:
            while (left := trials - len(search.study.trials)) > 0:
                search.wave(runner, min(left, max(trials // WAVES, 2)), progress)
        except KeyboardInterrupt:
            advice = f" Run the same command with --out {folder} to continue." if folder else ""
            raise KeyboardInterrupt(f"Stopped.{advice}") from None
        if not search.counts()["complete"]:
            raise RunError(
                "Every trial failed. Check that `qwell train` works with these settings."
            )
        best = search.study.best_trial
        winner = checked(as_settings(best.params))
        check = folder and folder / f"confirmation-{best.number + 1}"
        fresh = given | {"seed": first + FRESH_SEEDS, "seeds": confirm_seeds}
        study = run_study(env, {"defaults": {}, "tuned": winner}, fresh, check, progress, runner)
        if folder:
            write_settings(folder / BEST_FILE, recorded({"env": task.name} | given | winner))
        return Tuning(recorded(winner), study, search.counts(), folder and folder / BEST_FILE)
