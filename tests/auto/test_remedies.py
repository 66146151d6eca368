import pytest
from hard_cases import Bond, Cue, Haystack, Lock, Walk, review_of

from qwell.auto.remedies import REMEDIES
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


def test_each_cause_belongs_to_a_remedy():
    assert CAUSES.keys() <= {each.name for each in REMEDIES}
