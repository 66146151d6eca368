"""Fits a choice of features to an observation space: how many there are, and where they lie."""

import math
from collections.abc import Callable

import numpy as np

from qwell.envs.layout.observations import Observations
from qwell.envs.layout.rows import Layout
from qwell.errors import InputError
from qwell.parts.features import Features
from qwell.q_functions.linear import LinearQ
from qwell.types import Array, Parameters

MOST_WEIGHTS = 50_000_000
MOST_DENSE_FEATURES = 20_000
UNBOUNDED = 1e6  # a declared range wider than this says nothing about the values

# The most cells a side, and in all, where `bins` is unset.
DEFAULT_BINS = {"tiles": (8, 30_000), "rbf": (12, 700), "grid": (20, 10_000)}

# Gives observations to judge ranges by. Called with False, for not needed, it may give None.
type Sample = Callable[[bool], np.ndarray | None]


def linear_q(features: Features, layout: Layout, sample: Sample) -> tuple[LinearQ, Parameters]:
    seen, width = layout.observations, layout.width
    name: str = "given" if callable(features.kind) else features.kind or "one-hot"
    if name == "one-hot":
        name = "table" if seen.sizes and not (features.bins or features.grid_step) else "grid"
    if name == "given":
        low, high = np.zeros(width), np.ones(width)
    elif name == "table":
        seen.require_bounds()
        low, high = seen.low - 0.5, seen.high + 0.5
    else:
        low, high = _bounds(seen, sample)

    if features.grid_step:
        step = _each(features.grid_step, width, "grid_step")
        low, high = low + 0.5 * seen.whole, high - 0.5 * seen.whole
        bins = np.round((high - low) / step) + 1
        low, high = low - step / 2, low + step * (bins - 0.5)
    elif features.bins:
        bins = _each(features.bins, width, "bins")
    elif name in DEFAULT_BINS:
        most, total = DEFAULT_BINS[name]
        side = min(max(int(total ** (1 / width)) - (name == "tiles"), 2), most)
        bins = np.where(seen.whole, np.minimum(high - low, side), side)
    else:
        bins = high - low if name == "table" else np.ones(width)
    usual_order = min(max(int(300 ** (1 / width)) - 1, 1), 7) if name == "fourier" else 3

    q = LinearQ(name, tuple(map(int, bins)), features.tilings, features.order or usual_order)
    most = MOST_WEIGHTS // layout.actions.count if q.basis.sparse else MOST_DENSE_FEATURES
    if q.basis.size > most:
        raise InputError(
            f"{name} features would number about 1e{int(math.log10(q.basis.size))} here, and the "
            f"limit is {most:,}. Lower bins or order, or use a network such as algo='dqn'."
        )
    return q, q.placement(low, high)


def _each(given: tuple[float, ...], width: int, name: str) -> Array:
    if len(given) not in (1, width):
        raise InputError(f"{name} needs one number, or one for each of the {width} observed.")
    return np.broadcast_to(given, width)


def _bounds(seen: Observations, sample: Sample) -> tuple[Array, Array]:
    low, high = seen.low, seen.high
    unknown = ~(high - low < UNBOUNDED)
    if (rows := sample(bool(unknown.any()))) is not None:
        least, most = np.quantile(rows, [0.001, 0.999], axis=0)
        # Declared bounds are often wrong, and all that lay outside them would share one cell.
        low = np.where(unknown, least, np.minimum(low, least))
        high = np.where(unknown, most, np.maximum(high, most))
    padding = 0.5 * (seen.whole | (low == high))
    return low - padding, high + padding
