"""Search for better settings with Optuna, and confirm the winner on seeds that had no say."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qwell.config import checked, recorded
from qwell.engine import settings as user_settings
from qwell.engine.fingerprint import Fingerprint, refusal
from qwell.engine.jobs import Runner
from qwell.engine.studying import (
    MOST_SEEDS,
    File,
    continuable,
    run_study,
    shared_settings,
)
from qwell.engine.trials import JOURNAL_FILE, MOST_TRIALS, Search, open_study, stored_plan
from qwell.envs.sources import is_instance
from qwell.errors import InputError, RunError, import_extra
from qwell.storage.run_folder import RunFolder, require_unused
from qwell.storage.settings_file import write_settings
from qwell.studies.folder import Plan
from qwell.studies.search import as_settings, search_space
from qwell.studies.study import Study

BEST_FILE = "best.toml"
FRESH_SEEDS = 1_000_000  # past the first seed, where those of the confirmation begin
WAVES = 6  # so that the same seed gives the same search on any machine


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
        if faults := self.confirmation.rows[1].faults:
            verdict += f", {'but' if self.confirmed else 'and'} {faults}"
        return "\n".join(
            [*lines, "", str(self.confirmation), f"On fresh seeds, these settings {verdict}."]
        )

    __repr__ = __str__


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
    with contextlib.ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        journal = stored = None
        if folder and (folder / JOURNAL_FILE).exists():
            stack.enter_context(RunFolder(folder))
            stored = stored_plan(journal := open_study(folder))
        elif folder:
            require_unused(folder)
        given = asked = stored.as_meant(given) if stored else given
        with user_settings.open_task(env, given) as task:
            if stored:  # it may have begun when a setting with no effect was not refused
                given = user_settings.settings_of_variants(task, given, {"": {}}, is_new=False)[""]
            defaults = user_settings.config_for(task, given)
            unused = user_settings.unused_by_all(task, [defaults])
            if not (space := search_space(defaults, given)):
                raise InputError("Every setting that could be searched is given. Leave some unset.")
            given["algo"], learner = defaults.algo, {"learner": defaults.learner}
            runner = stack.enter_context(Runner(task, [defaults], max(trials, confirm_seeds), ray))
            plan = Plan(task.name, recorded(asked | given | learner), {}, [])
            plan.settings["seeds"] = list(seeds)
            if folder and stored:
                plan.require_same(stored, folder, unused)
            if folder and not journal:
                stack.enter_context(RunFolder(folder))
                require_unused(folder)  # another process may have got there first
            search = Search(journal or open_study(folder), plan, env, given | learner, space, seeds)
            if folder:
                fingerprint = Fingerprint.of(task, defaults)
                if search.counts()["complete"] and (edits := fingerprint.changes_since([folder])):
                    raise refusal(edits, folder)
                fingerprint.save(folder)
                if is_instance(env):  # which outlives its task, and which every trial trains on
                    stack.enter_context(fingerprint.kept_in(folder))
        with continuable(folder):
            while (left := trials - len(search.study.trials)) > 0:
                search.wave(runner, min(left, max(trials // WAVES, 2)), progress)
        if not search.counts()["complete"]:
            raise RunError(
                "Every trial failed. Check that `qwell train` works with these settings."
            )
        best = search.study.best_trial
        winner = checked({k: v for k, v in as_settings(best.params).items() if k not in unused})
        check = folder and folder / f"confirmation-{best.number + 1}"
        fresh = given | {"seed": first + FRESH_SEEDS, "seeds": confirm_seeds}
        study = run_study(env, {"defaults": {}, "tuned": winner}, fresh, check, progress, runner)
        if folder:
            write_settings(folder / BEST_FILE, recorded({"env": task.name} | given | winner))
        return Tuning(recorded(winner), study, search.counts(), folder and folder / BEST_FILE)
