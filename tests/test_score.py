import numpy as np
import pytest
from report_helpers import score_of
from scipy.special import stdtrit

from qwell.score import Tail, beats, joined, student_quantile


def test_students_quantiles():
    freedoms = [*range(1, 40), 100, 10**6]
    assert list(map(student_quantile, freedoms)) == pytest.approx(stdtrit(freedoms, 0.975), 1e-5)


def test_the_interval_is_students():
    score = score_of(4, returns=[1.0, 2, 3, 6])
    half = stdtrit(3, 0.975) * np.std([1, 2, 3, 6], ddof=1) / 2
    assert score.interval == pytest.approx((3 - half, 3 + half))
    assert score_of(1).interval == (-np.inf, np.inf)
    assert str(score_of(1, returns=2.0)) == "2 over 1 episode"


def test_a_rare_loss_widens_only_the_lower_side():
    score = score_of(100, returns=1.0, tails=[Tail(size=-1000, rate=0.001)])
    assert score.interval == pytest.approx((1 - 37, 1))
    assert score.tail_margin(100) == pytest.approx(37)


def test_a_lead_is_over_the_episodes_that_both_played():
    ours = joined([score_of(2, returns=5.0), score_of(3, returns=100.0)])
    assert ours.lead_over(score_of(2, returns=[1.0, 2])).returns.tolist() == [4, 3]


def test_a_gap_within_the_noise_or_from_rounding_does_not_beat():
    noisy = np.array([-1.0, 1] * 5)
    assert beats(noisy + 2, noisy)
    assert not beats(noisy + 0.5, noisy)
    assert not beats(np.full(5, 0.1 + 0.2), np.full(5, 0.3))
