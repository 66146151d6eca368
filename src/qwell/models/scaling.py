"""Running scales that bring any task's observations and returns to a size that networks like."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.maths.values import Units
from qwell.types import Array, Trajectory

LARGEST_OUTPUT = 10.0  # what the largest return seen comes to, in the network's units
LARGEST_INPUT = 8.0  # no value seen lies further than this many spreads from the centre
SUPPORT_MARGIN = 0.1


class Scales(NamedTuple):
    rounds: Array  # that went into the centre and the variance
    centre: Array  # [width]
    variance: Array
    reach: Array  # the furthest from the centre that a value has been
    recent: Array  # [2, copy]: the worst and the best discounted run of rewards up to now
    low: Array  # the extremes that those have reached
    high: Array
    reward: Array  # the largest reward's size


def initial_scales(width: int, copies: int) -> Scales:
    shapes = [(), (width,), (width,), (width,), (2, copies), (), (), ()]
    return Scales(*(np.zeros(shape, np.float32) for shape in shapes))


def update_scales(scales: Scales, steps: Trajectory, gamma: float, fit_inputs: Array) -> Scales:
    """Take in a round. Once `fit_inputs` is off, scales only widen, so they soon stand still."""
    seen = steps.observation.reshape(-1, steps.observation.shape[-1])
    rounds = scales.rounds + fit_inputs
    share = fit_inputs / jnp.maximum(rounds, 1)
    # Measured from the first row, so that a constant column has a variance of exactly zero.
    offsets = seen - seen[0]
    offset = offsets.mean(0)
    shift = seen[0] - scales.centre + offset
    centre = scales.centre + share * shift
    within = ((offsets - offset) ** 2).mean(0)
    variance = (1 - share) * (scales.variance + share * shift**2) + share * within
    reach = jnp.maximum(scales.reach, jnp.abs(seen - centre).max(0))

    sign = np.array([[-1], [1]], np.float32)

    def extend(recent: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, terminated = row
        run = sign * reward + gamma * jnp.maximum(recent, 0)
        return run * (1 - terminated), run

    # Values look past a time limit, so runs do too, except where no γ would keep them finite.
    stops = steps.terminated if gamma < 1 else steps.ended.astype(jnp.float32)
    recent, runs = jax.lax.scan(extend, scales.recent, (steps.reward, stops))
    worst, best = runs.max((0, 2))
    low, high = jnp.minimum(scales.low, -worst), jnp.maximum(scales.high, best)
    reward = jnp.maximum(scales.reward, jnp.abs(steps.reward).max())
    return Scales(rounds, centre, variance, reach, recent, low, high, reward)


def spread(scales: Scales) -> Array:
    deviation = jnp.maximum(jnp.sqrt(scales.variance), scales.reach / LARGEST_INPUT)
    return jnp.where(deviation > 0, deviation, 1.0)


def units(scales: Scales, rescale: bool) -> Units:
    """Until a reward is seen the unit is tiny, so that initial outputs cannot drown a small one."""
    largest = jnp.maximum(jnp.maximum(-scales.low, scales.high), 1e-20)
    value = largest / LARGEST_OUTPUT if rescale else jnp.ones(())
    margin = SUPPORT_MARGIN * largest
    return Units(
        value, jnp.maximum(scales.reward, 1e-20), scales.low - margin, scales.high + margin
    )
