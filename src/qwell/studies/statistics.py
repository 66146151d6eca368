"""Summaries that hold up over few seeds (Agarwal and others 2021). Seeds are the last axis."""

from typing import NamedTuple

import numpy as np

from qwell.types import Array

RESAMPLES = 2000
LEAST_SEEDS = 5  # below this, a bootstrap interval is far too narrow


class Estimate(NamedTuple):
    """With a 95% percentile bootstrap interval."""

    value: Array
    low: Array
    high: Array


def interquartile_mean(scores: Array) -> Array:
    """The mean without the lowest and the highest quarter, rounded down."""
    count = np.shape(scores)[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def _resampled(scores: Array, rng: np.random.Generator) -> Array:
    return scores[..., rng.integers(scores.shape[-1], size=(RESAMPLES, scores.shape[-1]))]


def _estimate(value: Array, resampled: Array) -> Estimate:
    return Estimate(value.tolist(), *np.quantile(resampled, [0.025, 0.975], axis=-1).tolist())


def typical(scores: Array) -> Estimate:
    drawn = _resampled(np.asarray(scores, float), np.random.default_rng(0))
    return _estimate(interquartile_mean(scores), interquartile_mean(drawn))


def _wins(ours: Array, theirs: Array) -> Array:
    return (np.sign(ours[..., :, None] - theirs[..., None, :]).mean((-1, -2)) + 1) / 2


def improvement(ours: Array, theirs: Array) -> Estimate:
    """The probability that one of our runs beats one of theirs, a tie counting as half."""
    rng, both = np.random.default_rng(0), [np.asarray(each, float) for each in (ours, theirs)]
    return _estimate(_wins(*both), _wins(*(_resampled(each, rng) for each in both)))
