import pytest
from hard_cases import Lock

import qwell
from qwell.attempts import Attempt
from qwell.report.causes import likely_cause, out_of_time


class Unopenable(Lock):
    def pay(self, action):
        return 0, super().pay(action)[1]


def curve(returns):
    return [{"step": 1000 * index, "eval_return": each} for index, each in enumerate(returns)]


@pytest.mark.usefixtures("impatient")
def test_a_task_that_never_pays_is_called_sparse():
    findings = {each.kind: each.message for each in qwell.train(Unopenable).findings}
    assert "Every episode has earned the same" in findings["sparse-reward"]


def test_a_remedy_that_helped_is_the_likeliest_cause():
    attempts = [Attempt(), Attempt("long horizon"), Attempt("memory")]
    assert likely_cause(attempts[:1]) is None
    assert likely_cause(attempts).kind == "hidden-state"
    attempts[1].is_kept = True
    assert likely_cause(attempts).kind == "long-horizon"


def test_time_is_blamed_only_while_there_was_more_to_gain():
    assert "still rising" in out_of_time(curve(range(20)), is_poor=False).message
    level = curve([0, 5, *[9, 10] * 9])
    assert out_of_time(level, is_poor=False) is None
    assert out_of_time(level, is_poor=True).kind == "out-of-time"
