"""`tune`: search for better settings, and confirm the winner on seeds that the search never saw."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from qwell.config import checked, is_code, recorded
from qwell.config.keywords import EnvSource, PathLike, SettingsWithSeeds
from qwell.engine import settings as user_settings
from qwell.engine.fingerprint import Fingerprint, refusal
from qwell.engine.jobs import Runner
from qwell.engine.seeds import Experiment, writing_to
from qwell.envs.sources import is_instance
from qwell.errors import InputError, RunError, import_extra
from qwell.storage.run_folder import require_unused
from qwell.storage.settings_file import write_settings
from qwell.studies.comparing import MOST_SEEDS, REMEDY, require_count, run_study, shared_settings
from qwell.studies.folder import StudyPlan
from qwell.studies.study import Study

BEST_FILE = "best.toml"
FRESH_SEEDS = 1_000_000  # the confirmation's seeds begin this far past the first seed
BATCHES = 6  # of trials; fixed, so that the same seed gives the same search on any machine


@dataclass(repr=False)
class Tuning:
    settings: dict[str, object]  # the winner's, where they are not the preset's
    confirmation: Study  # "defaults" and then "tuned", on fresh seeds
    trials: dict[str, int]  # how many were complete, pruned and failed
    file: Path | None

    @property
    def confirmed(self) -> bool:
        return self.confirmation.beats_first("tuned")

    def as_json(self) -> dict[str, object]:
        return {
            "settings": self.settings,
            "confirmed": self.confirmed,
            "trials": self.trials,
            "config": self.file and str(self.file),
            "confirmation": self.confirmation.as_json(),
        }

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {state}" for state, count in self.trials.items())
        lines = [f"Trials: {counts}. The best:"]
        lines += [f"  {name} = {value}" for name, value in self.settings.items()]
        verdict = "beat the defaults" if self.confirmed else "did not clearly beat the defaults"
        if faults := self.confirmation.rows[1].faults:
            verdict += f", {'but' if self.confirmed else 'and'} {faults}"
        lines += ["", str(self.confirmation), f"On fresh seeds, these settings {verdict}."]
        return "\n".join(lines)

    __repr__ = __str__


def tune(
    env: EnvSource,
    trials: int = 24,
    *,
    confirm_seeds: int = 10,
    out: PathLike | None = None,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Unpack[SettingsWithSeeds],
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

    Returns:
        The winner's `settings`, whether it is `confirmed`, the `confirmation` study and the `file`.
    """
    import_extra("optuna", "tune", "Tuning")
    from qwell.studies import search

    require_count("trials", trials, search.MOST_TRIALS)
    require_count("confirm_seeds", confirm_seeds, MOST_SEEDS)
    env, asked, seeds, ray = Experiment.of(env, shared_settings(config, settings), default_seeds=3)
    if asked.get("tensorboard"):
        raise InputError("Trials keep no run folders, so tune has no tensorboard. Leave it out.")
    folder = None if out is None else Path(out)
    with search.quiet_logging(), contextlib.ExitStack() as stack:
        history = stored = None
        if folder and (folder / search.JOURNAL_FILE).exists():
            stack.enter_context(writing_to(folder, is_new=False, remedy=REMEDY.format(folder)))
            history = search.Trials(folder)
            stored = history.stored_plan()
        elif folder:
            require_unused(folder)
        given = asked = stored.as_meant(asked) if stored else asked
        with user_settings.open_task(env, given) as task:
            if stored:  # an older release accepted settings that have no effect, so drop those
                given = user_settings.settings_of_variants(task, given, {"": {}}, is_new=False)[""]
            defaults = user_settings.config_for(task, given)
            unused = user_settings.unused_by_all(task, [defaults])
            space = search.search_space(defaults, given)
            if not space:
                raise InputError("Every setting that could be searched is given. Leave some unset.")
            if not is_code("algo", given.get("algo")):
                given["algo"] = defaults.algo
            fixed = given | {"learner": defaults.learner}  # no trial's settings may choose another
            runner = stack.enter_context(Runner(task, [defaults], max(trials, confirm_seeds), ray))
            plan = StudyPlan(task.name, recorded(asked | fixed) | {"seeds": list(seeds)}, {}, [])
            if folder and stored:
                plan.require_same(stored, folder, unused)
            if folder and not history:
                stack.enter_context(writing_to(folder, is_new=True, remedy=REMEDY.format(folder)))
            history = history or search.Trials(folder)
            history.begin(plan, seeds[0])
            if folder:
                fingerprint = Fingerprint.of(task, defaults)
                if history.counts()["complete"] and (edits := fingerprint.changes_since([folder])):
                    raise refusal(edits, folder)
                fingerprint.save(folder)
                if is_instance(env):  # every trial trains on this one object, and may change it
                    stack.enter_context(fingerprint.kept_in(folder))

        while (left := trials - len(history.study.trials)) > 0:
            size = min(left, max(trials // BATCHES, 2))
            history.run_batch(size, space, Experiment(env, fixed, seeds, ray), runner, progress)
        if not history.counts()["complete"]:
            raise RunError(
                "Every trial failed. Check that `qwell train` works with these settings."
            )
        best = history.study.best_trial
        winner = checked(
            {k: v for k, v in search.as_settings(best.params).items() if k not in unused}
        )

        first = seeds[0] + FRESH_SEEDS
        fresh = Experiment(env, given, range(first, first + confirm_seeds), ray)
        subfolder = folder and folder / f"confirmation-{best.number + 1}"
        study = run_study(fresh, {"defaults": {}, "tuned": winner}, subfolder, progress, runner)
        if folder:
            write_settings(folder / BEST_FILE, recorded({"env": task.name} | given | winner))
        return Tuning(recorded(winner), study, history.counts(), folder and folder / BEST_FILE)
