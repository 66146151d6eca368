"""Summaries that hold up over few seeds (Agarwal and others 2021). Seeds are the last axis."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEVEL = 0.05  # how often an interval may miss, and a study may name a false winner
RESAMPLES = 2000
LEAST_SEEDS = 5  # below this, even the whole range of the scores is too narrow an interval


class IntervalEstimate[Value: (float, list[float])](NamedTuple):
    """A value with its 95% interval. For a curve, each field is a list."""

    value: Value
    low: Value
    high: Value


def interquartile_mean(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean without the lowest and the highest quarter, rounded down."""
    count = np.shape(scores)[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def typical(scores: ArrayLike) -> IntervalEstimate[Any]:
    """The interquartile mean, with an expanded percentile bootstrap interval.

    Plain percentiles are too narrow over few seeds, so these lie as far out as Student's t does.
    """
    from scipy.special import stdtrit  # slow to import

    scores = np.asarray(scores, float)
    count = scores.shape[-1]
    freedom = max(count - 1, 1)
    tail = NormalDist().cdf(math.sqrt(count / freedom) * stdtrit(freedom, LEVEL / 2))
    drawn = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    low, high = np.quantile(interquartile_mean(scores[..., drawn]), [tail, 1 - tail], axis=-1)
    return IntervalEstimate(interquartile_mean(scores).tolist(), low.tolist(), high.tolist())


def _signs(ours: ArrayLike, theirs: ArrayLike) -> NDArray[np.int64]:
    """[our run, their run]: 1 where ours is higher, 0 for a tie and −1 where it is lower."""
    return np.greater.outer(ours, theirs).astype(int) - np.less.outer(ours, theirs)


def improvement(ours: Sequence[float], theirs: Sequence[float]) -> IntervalEstimate[float]:
    """The probability that one of our runs beats one of theirs, a tie counting as half.

    Its estimate varies no more than a share of `count` coin tosses does, whatever the scores'
    distributions, so it gets Wilson's interval. A bootstrap's has no width after a clean sweep.
    """
    share = float(_signs(ours, theirs).mean() + 1) / 2
    count = min(len(ours), len(theirs))
    weight = NormalDist().inv_cdf(LEVEL / 2) ** 2 / count
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)
    low = max(min(centre - half, share), 0.0)
    high = min(max(centre + half, share), 1.0)
    return IntervalEstimate(share, low, high)


def rank_sum_p_value(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The p-value of the exact two-sided Wilcoxon rank-sum test, for two samples of one size.

    SciPy's exact method does not allow for ties, which are common at a task's top score.
    """
    count = len(ours)
    pooled = np.concatenate([ours, theirs])
    # Twice the mid-ranks, which makes them whole numbers.
    ranks = _signs(pooled, pooled).sum(-1) + len(pooled) + 1
    smaller = min(ranks[:count].sum(), ranks[count:].sum())
    ways = np.zeros((count + 1, smaller + 1))  # ways[k, s] to choose k ranks that sum to s
    ways[0, 0] = 1
    for seen, rank in enumerate(np.sort(ranks)):
        # Leave out the choices that the remaining ranks can no longer complete.
        fewest, most = max(seen - count, 0), min(seen + 1, count)
        ways[fewest + 1 : most + 1, rank:] += ways[fewest:most, :-rank]
    return min(2 * float(ways[count].sum()) / math.comb(2 * count, count), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction, after which `LEVEL` bounds the chance of any false difference."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted[np.argsort(order)].tolist()


def seeds_needed(comparisons: int) -> int:
    """The fewest seeds with which a clean sweep of one variant over another is significant."""
    count = LEAST_SEEDS
    while 2 * comparisons / math.comb(2 * count, count) > LEVEL:
        count += 1
    return count
