import numpy as np
import pytest
from report_helpers import score_of

from qwell.evaluation.significance import holds, is_better, unseen_loss
from qwell.score import UNSEEN_EVENTS, Tail

NOISE = np.tile([-1.0, 1.0], 10)


def test_a_threshold_needs_a_margin_that_shrinks_with_more_episodes():
    assert holds(score_of(returns=10.0), 10, confidence=2, episodes=20)
    noisy = score_of(returns=10.3 + NOISE)
    assert not holds(noisy, 10, confidence=2, episodes=20)
    assert holds(noisy, 10, confidence=2, episodes=1000)


def test_only_a_loss_that_the_episodes_may_have_missed_is_allowed_for():
    rare_loss, rare_gain, common_loss = Tail(-100, 0.01), Tail(100, 0.01), Tail(-100, 0.5)
    assert unseen_loss([rare_loss, rare_gain], 20) == pytest.approx(UNSEEN_EVENTS * 5)
    assert unseen_loss([rare_gain, common_loss], 20) == 0


def test_a_lead_must_outweigh_noise_and_rare_rewards_and_show_when_discounted():
    latest, earlier = score_of(returns=10.0, discounted=5.0), score_of(returns=11.0, discounted=6.0)
    assert is_better(earlier, latest)
    assert not is_better(earlier, latest, [Tail(-100, 0.01)])
    assert not is_better(score_of(returns=11.0, discounted=4.0), latest)
    assert not is_better(score_of(returns=11 + 9 * NOISE, discounted=6 + 9 * NOISE), latest)
