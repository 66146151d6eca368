import numpy as np
import pytest
import scipy.stats

from qwell.studies import statistics
from studies.helpers import scored


def test_statistics_agree_with_scipy():
    ours, theirs = np.random.default_rng(0).integers(9, size=(2, 10))
    found = statistics.typical(ours)
    assert found.value == pytest.approx(scipy.stats.trim_mean(ours, 0.25))
    wins = scipy.stats.mannwhitneyu(ours, theirs).statistic
    assert statistics.improvement(ours, theirs).value == pytest.approx(wins / 100)
    oracle = scipy.stats.binomtest(4, 5).proportion_ci(method="wilson")
    assert statistics.improvement([1, 1, 1, 1, -1], [0] * 5) == pytest.approx((0.8, *oracle))
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("values", [2, 4, 1000])
def test_the_rank_sum_test_is_exact_with_ties(values):
    every_split = scipy.stats.PermutationMethod(n_resamples=np.inf)
    for ours, theirs in np.random.default_rng(0).integers(values, size=(5, 2, 5)):
        oracle = scipy.stats.mannwhitneyu(ours, theirs, method=every_split).pvalue
        assert statistics.rank_sum_p_value(ours, theirs) == pytest.approx(oracle)


def test_intervals_hold_the_truth_at_five_seeds():
    draws = np.random.default_rng(0).exponential(size=(3000, 5))
    truth = scipy.stats.expon.expect(lb=np.log(4 / 3), ub=np.log(4), conditional=True)
    _, low, high = np.hstack([statistics.typical(each) for each in np.split(draws, 10)])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    sweep = scored(range(5), range(10, 15)).rows[1].improvement
    assert (sweep.value, sweep.low) == (1, pytest.approx(0.57, abs=0.01))
