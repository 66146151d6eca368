import pytest
from hard_cases import Bond, Cue, Haystack, Lock, Walk, review_of

from qwell.auto.remedies import REMEDIES, remedies_left
from qwell.report.causes import CAUSES

pytestmark = pytest.mark.usefixtures("impatient")


def proposals(review):
    return {each.name: found.settings for each in REMEDIES if (found := each.propose(review))}


@pytest.mark.parametrize(
    ("env", "first"),
    [(Bond, "long horizon"), (Cue, "memory"), (Lock, "exploration"), (Walk, None)],
)
def test_each_task_calls_for_its_own_remedy(env, first):
    assert next(iter(proposals(review_of(env))), None) == first


def test_a_noisy_bandit_gets_no_discount_and_no_memory():
    found = proposals(review_of(Haystack))
    assert list(found) == ["noise", "short horizon"]
    assert found["noise"]["gamma"] == 0
    assert found["noise"]["input_sparsity"] > 0


def test_the_horizon_is_tried_once_more_after_a_memory_is_kept():
    def left(tried, kept):
        return [each.name for each in remedies_left(["defaults", *tried], kept)]

    assert "long horizon" not in left(["long horizon", "memory"], kept=0)
    assert left(["long horizon", "memory"], kept=2)[-1] == "long horizon"
    assert "long horizon" not in left(["long horizon", "memory", "long horizon", "noise"], kept=4)


def test_each_cause_belongs_to_a_remedy():
    assert CAUSES.keys() <= {each.name for each in REMEDIES}
