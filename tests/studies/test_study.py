import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from qwell.studies.study import RunResult, Study
from qwell.studies.tuning import Tuning
from studies.helpers import scored


def study_of(**scores):
    trials = {
        name: [RunResult(score, [0, 10], [0, score], []) for score in each]
        for name, each in scores.items()
    }
    return Study("Task", {}, list(range(len(scores["a"]))), trials)


def names_a_winner(study):
    return any(" above " in line or " below " in line for line in study.conclusions)


@pytest.mark.parametrize("scores", [range(10), [0, 1, 2, 3] + [500] * 6, [0] * 5 + [1] * 5])
def test_of_all_the_ways_that_luck_may_share_out_scores_few_name_a_winner(scores):
    named = [
        names_a_winner(
            scored(
                *(
                    [s for i, s in enumerate(scores) if (i in half) == side]
                    for side in (True, False)
                )
            )
        )
        for half in itertools.combinations(range(10), 5)
    ]
    assert 0 < np.mean(named) <= 0.05


def test_more_variants_give_luck_no_more_winners():
    draws = np.random.default_rng(0).normal(size=(300, 5, 5))
    assert np.mean([names_a_winner(scored(*each.tolist())) for each in draws]) <= 0.05
    crowd = scored(*(range(10 * index, 10 * index + 5) for index in range(8)))
    assert "among 8 variants may be luck. Use at least 6" in crowd.conclusions[0]
    assert not crowd.as_json()["enough_seeds"]


def test_a_variant_that_hacked_the_reward_is_no_winner():
    study = scored(range(5), range(10, 15), findings=["reward-hacking"])
    study.write("page.html")
    tuning = Tuning(
        {},
        replace(study, runs=dict(zip(["defaults", "tuned"], study.runs.values(), strict=True))),
        {},
        None,
    )
    for text in (str(study), str(study.as_json()), Path("page.html").read_text(), str(tuning)):
        assert "names no winner" in text
        assert "hacked the reward in 5 of 5 runs" in text
    assert not tuning.confirmed
    assert str(tuning).endswith("and hacked the reward in 5 of 5 runs.")


def test_conclusions():
    assert study_of(a=[1, 2], b=[8, 9]).conclusions[0].startswith("Too few seeds to tell")
    study = study_of(a=range(10), b=range(20, 30), c=range(1, 11))
    assert study.conclusions == [
        "“b” ends above “a”.",
        "10 seeds show no clear difference between “c” and “a”.",
    ]
    assert study.rows[1].during.value == pytest.approx(24.5 / 2)
    assert "24.5" in study._repr_html_()


def test_grave_findings_reach_the_conclusions():
    diverged = scored(range(5), range(10, 15), findings=["divergence", "one-action"])
    assert diverged.conclusions == ["“v1” ends above “v0”.", "“v1” diverged in 5 of 5 runs."]


def test_the_csv_has_a_row_for_each_evaluation_or_one_for_a_run_with_none():
    study_of(a=[1], b=[2]).write("curves.csv")
    assert Path("curves.csv").read_text().split()[1:3] == ["a,0,1,0,0", "a,0,1,10,1"]
    scored([1], [2]).write("scores.csv")
    assert Path("scores.csv").read_text().split()[1:] == ["v0,0,1,,", "v1,0,2,,"]
