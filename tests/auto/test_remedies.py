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


class Tacking(Haystack):
    """The last action is observed, so the task is no bandit."""

    def pay(self, action):
        self.last = action
        return super().pay(action)

    def see(self):
        super().see()[1] = self.age and self.last
        return self.seen


def test_noisy_rewards_with_a_future_get_one_step_returns_and_no_larger_network():
    found = proposals(review_of(Tacking))
    assert found["short returns"].items() >= {"n_step": 1, "input_sparsity": 0.04}.items()
    assert "capacity" not in found


def test_the_horizon_is_tried_once_more_after_a_memory_is_kept():
    def left(tried, kept):
        return [each.name for each in remedies_left(["defaults", *tried], kept)]

    assert "long horizon" not in left(["long horizon", "memory"], kept=0)
    assert left(["long horizon", "memory"], kept=2)[-1] == "long horizon"
    assert "long horizon" not in left(["long horizon", "memory", "long horizon", "noise"], kept=4)


def test_each_cause_belongs_to_a_remedy():
    assert CAUSES.keys() <= {each.name for each in REMEDIES}
