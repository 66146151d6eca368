import pytest
from hard_cases import Bond, Cue, Haystack, Lock, review_of

pytestmark = pytest.mark.usefixtures("impatient")


def test_the_episodes_that_earn_more_set_the_horizon():
    review = review_of(Bond)
    assert (review.score.lengths.mean(), review.episode_length) == (1, 151)
    assert not review.earns_the_most_seen


def test_a_deterministic_task_needs_no_tests_of_prediction():
    review = review_of(Lock)
    assert review.predictions is None
    assert review.has_frontier
    assert review.has_few_rewards


def test_an_agent_that_takes_the_small_prize_does_not_beat_a_constant():
    assert not review_of(Lock).beats_a_constant
    assert review_of(Cue, history=["first"]).beats_a_constant


def test_inputs_that_are_drawn_afresh_are_counted():
    assert review_of(Haystack).noise_inputs == 20
