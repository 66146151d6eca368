"""The Q-function and the learner that a config asks for, refused early if they cannot fit."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from qwell.config import Config
from qwell.envs.layout.observations import Observations
from qwell.envs.layout.rows import Layout
from qwell.errors import InputError
from qwell.learners import Learner
from qwell.learners.assemble import deep_learner
from qwell.learners.counting import Collector
from qwell.learners.deep import DeepLearner
from qwell.learners.linear import LinearLearner
from qwell.models.linear import LinearQ
from qwell.models.mlp import Mlp
from qwell.system.machine import require_memory
from qwell.types import Array, Parameters

MOST_INPUTS = 100_000
MOST_WEIGHTS = 50_000_000
MOST_DENSE_FEATURES = 20_000
UNBOUNDED = 1e6  # a declared range wider than this says nothing about the values

# The most cells a side, and in all, where `bins` is unset.
DEFAULT_BINS = {"tiles": (8, 30_000), "rbf": (12, 700), "grid": (20, 10_000)}

# Gives observations to judge ranges by. Told that they are not needed, it may give None.
Sample: TypeAlias = Callable[[bool], Array | None]


def build_learner(config: Config, layout: Layout, chunk_rounds: int, sample: Sample) -> Learner:
    if config.replay:
        step = layout.step_bytes(config.keeps_frames) + 5 * config.prioritized
        step += config.recurrent * 16 * config.memory_size // config.rollout
        what = f"A replay of {config.replay_size:,} steps"
        require_memory(config.replay_size * step, what, "Lower replay_size.")
    if config.learner == "counts":
        q, placement = linear_q(config, layout, sample)
        return Collector(q, layout.actions.count, chunk_rounds * config.rollout, placement)
    if config.learner == "linear":
        return LinearLearner.build(config, *linear_q(config, layout, sample), layout.actions.count)
    seen = layout.observations
    if config.convolutions != "none" and not seen.pictures:
        raise InputError(
            f"convolutions need a picture, with sides of 3 or more, and {seen.space} holds none. "
            "Leave convolutions unset."
        )
    pictures = seen.pictures if seen.is_visual or config.convolutions != "none" else ()
    learner = deep_learner(config, seen.categories, layout.actions.count, pictures)
    if (inputs := learner.q.eyes.outputs) > MOST_INPUTS:
        raise InputError(
            f"The observation makes {inputs:,} network inputs, and the limit is {MOST_INPUTS:,}. "
            "Describe the state by a few numbers, or shrink the picture."
        )
    if isinstance(learner.q.body, Mlp):
        remedy = "Lower hidden, batch_size or rollout."
        require_memory(_working_bytes(config, learner), "This network", remedy)
    return learner


def _working_bytes(config: Config, learner: DeepLearner) -> int:
    """Roughly: ten copies of the weights, and what one pass leaves of each sample."""
    q = learner.q
    pictures = sum(math.prod(shape) for shapes in q.eyes.stages for shape in shapes)
    per_sample = 4 * pictures + 2 * (
        q.eyes.outputs + 2 * sum(q.hidden) + q.actions * q.reading.atoms
    )
    per_sample += q.reading.atoms**2 + config.recurrent * 20 * config.memory_size
    if config.recurrent:
        batches = config.window if config.replay else config.rollout
    else:
        batches = 1 if q.pictures else learner.most_updates
    return 4 * (10 * q.weight_count + batches * config.batch_size * per_sample)


def linear_q(config: Config, layout: Layout, sample: Sample) -> tuple[LinearQ, Parameters]:
    seen, width = layout.observations, layout.width
    name: str = "given" if callable(config.features) else config.features or "one-hot"
    if name == "one-hot":
        name = "table" if seen.sizes and not (config.bins or config.grid_step) else "grid"
    if name == "given":
        low, high = np.zeros(width), np.ones(width)
    elif name == "table":
        seen.require_bounds()
        low, high = seen.low - 0.5, seen.high + 0.5
    else:
        low, high = _bounds(seen, sample)
    if config.grid_step:
        step = _each(config.grid_step, width, "grid_step")
        low, high = low + 0.5 * seen.whole, high - 0.5 * seen.whole
        bins = np.round((high - low) / step) + 1
        low, high = low - step / 2, low + step * (bins - 0.5)
    elif config.bins:
        bins = _each(config.bins, width, "bins")
    elif name in DEFAULT_BINS:
        most, total = DEFAULT_BINS[name]
        side = min(max(int(total ** (1 / width)) - (name == "tiles"), 2), most)
        bins = np.where(seen.whole, np.minimum(high - low, side), side)
    else:
        bins = high - low if name == "table" else np.ones(width)
    order = config.order or (
        min(max(int(300 ** (1 / width)) - 1, 1), 7) if name == "fourier" else 3
    )
    q = LinearQ(name, tuple(map(int, bins)), config.tilings, order)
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
