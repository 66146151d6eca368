"""Lets the levels of a quantity share what is learnt, at every resolution from coarse to fine."""

from functools import cache

import numpy as np

from qwell.maths.action_parts import ActionParts, Block, end_to_end
from qwell.types import Array

KNOTS = (3, 5, 9, 17, 33)
FINER_SHARE = 0.7  # the weight of a resolution, beside that of the coarser one before it
MOST_DENSE = 128  # levels; with more, two thin matrices cost less than a square one


@cache
def _factors(size: int) -> tuple[Array, Array, float]:
    """The matrices from levels to knots and back, and the weight of each level's own output."""
    counts = [count for count in KNOTS if count < size]
    weights = FINER_SHARE ** np.arange(len(counts) + 1)
    weights /= weights.sum()
    down, up = [], []
    for count, weight in zip(counts, weights, strict=False):
        hats = np.maximum(1 - abs(np.linspace(0, count - 1, size)[:, None] - np.arange(count)), 0)
        down.append(hats / hats.sum(0))
        up.append(weight * hats.T)
    return np.float32(np.hstack(down)), np.float32(np.vstack(up)), float(weights[-1])


def _smoothed(block: Block, x: Array) -> Array:
    if not block.is_ordered or block.size <= KNOTS[0]:
        return x
    down, up, own = _factors(block.size)
    if block.size > MOST_DENSE:
        return x @ down @ up + own * x
    return x @ (down @ up + own * np.eye(block.size, dtype=np.float32))


def smoothed(parts: ActionParts, flat: Array) -> Array:
    """A weighted mean of each ordered part's outputs, as they are and as seen at fewer knots.

    A gradient moves the coarse shape most, so that is learnt first. Detail follows only where the
    errors keep asking for it. A constant stays as it is.
    """
    return end_to_end([_smoothed(block, block.of(flat)) for block in parts.blocks])
