from dataclasses import replace

from config.helpers import RUNS
from probes import config_of

from qwell.studies import search
from qwell.studies.folder import StudyPlan
from qwell.studies.search import search_space


def test_tune_searches_only_settings_that_act():
    for run in RUNS:
        given = run | {"steps": 5000}
        for name, choices in search_space(config_of(**given), given).items():
            value = [32, 32] if name == "hidden" else choices[-1]
            assert getattr(config_of(**given | {name: value}), name), (run, name)


def test_a_trials_choices_become_short_settings():
    chosen = {"learning_rate": 0.00123456, "batch_size": 77, "hidden": "32"}
    assert search.as_settings(chosen) == {
        "learning_rate": 0.00123,
        "batch_size": 77,
        "hidden": (32, 32),
    }


def test_a_search_that_goes_on_keeps_its_plan_and_fails_its_unfinished_trials(tmp_path):
    plan = StudyPlan("Task", {"steps": 5}, {}, [])
    space = {"learning_rate": search.Range(1e-4, 1e-1)}
    first = search.Trials(tmp_path)
    first.begin(plan, seed=0)
    drawn = search.suggest(first.study.ask(), space)
    again = search.Trials(tmp_path)
    again.begin(replace(plan, env="Other"), seed=0)
    assert again.stored_plan() == plan
    assert again.counts() == {"complete": 0, "pruned": 0, "failed": 1}
    assert search.suggest(again.study.ask(), space) != drawn
