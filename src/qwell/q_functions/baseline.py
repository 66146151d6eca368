"""Reward centring (Naik et al. 2024): a network learns only how values differ from a baseline.

Where every step pays much the same, values are far larger than the gaps between actions, and the
network's own errors would hide those. Taking c (1 − γ × discount) from each reward takes exactly c
from every value, so no policy changes, whether or not episodes end.
"""

import jax.numpy as jnp
import numpy as np

from qwell.types import Array, Parameters, Trajectory

AVERAGED_STEPS = 3000
LEAST_DECAY = 1e-4


def initial() -> Array:
    """Fading sums over greedy steps: of the reward, of 1 − γ × discount, and of 1."""
    return np.zeros(3, np.float32)


def updated(sums: Array, steps: Trajectory, gamma: Array) -> Array:
    counts = steps.is_greedy if steps.is_padding is None else steps.is_greedy & ~steps.is_padding
    each = jnp.stack([steps.reward, 1 - gamma * steps.discount, jnp.ones_like(steps.reward)])
    kept = jnp.exp(-counts.sum() / AVERAGED_STEPS)
    return kept * sums + jnp.where(counts, each, 0).sum((1, 2))


def value_in(parameters: Parameters) -> Array:
    """c: what the recent rewards would be worth, if they went on."""
    reward, decay, count = parameters["baseline"]
    return reward / jnp.maximum(decay, LEAST_DECAY * count + 1e-6)


def centred(parameters: Parameters, steps: Trajectory, gamma: Array) -> Array:
    """The rewards to learn from."""
    if "baseline" not in parameters:
        return steps.reward
    return steps.reward - value_in(parameters) * (1 - gamma * steps.discount)
