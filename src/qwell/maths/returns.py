"""Returns, and the values that they bootstrap from.

A window is a `Trajectory` whose first axis is time.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.maths import policies
from qwell.types import Array, Trajectory

MUNCHAUSEN_SCALE = 0.9
MUNCHAUSEN_TEMPERATURE = 0.03
MUNCHAUSEN_FLOOR = -1.0


class NStepSum(NamedTuple):
    """Several steps taken as one: the target is `reward + discount · V(next state of last)`."""

    reward: Array
    discount: Array
    last: Array  # the row of the window to bootstrap from


def continues(window: Trajectory, cut_traces: bool) -> Array:
    """Whether the return of each row may run on into the next row.

    With `cut_traces` it stops before an exploring action, whose rewards say nothing about the
    greedy policy (Watkins 1989).
    """
    followed = window.is_greedy[1:] if cut_traces else jnp.ones_like(window.is_last[1:])
    return ~window.is_last & jnp.concatenate([followed, jnp.zeros_like(window.is_last[:1])])


def n_step(reward: Array, discount: Array, runs_on: Array) -> NStepSum:
    """G = r₀ + γ r₁ + … + γⁿ V(sₙ), from the first row to the first that does not run on."""

    def prepend(later: NStepSum, row: tuple[Array, Array, Array]) -> tuple[NStepSum, None]:
        reward, discount, runs_on = row
        return NStepSum(
            reward + jnp.where(runs_on, discount * later.reward, 0),
            discount * jnp.where(runs_on, later.discount, 1),
            jnp.where(runs_on, later.last + 1, 0),
        ), None

    final = NStepSum(reward[-1], discount[-1], jnp.zeros(reward.shape[1:], jnp.int32))
    rows = (reward[:-1], discount[:-1], runs_on[:-1])
    return jax.lax.scan(prepend, final, rows, reverse=True, unroll=len(reward) <= 8)[0]


def ahead(column: Array, n: int, length: int) -> Array:
    """[n, length, ...]: the n rows from each of the first `length`. The last row is repeated."""
    if length == 1:
        return column[:n, None]
    return column[np.minimum(np.arange(n)[:, None] + np.arange(length), len(column) - 1)]


def retrace(
    reward: Array, discount: Array, next_value: Array, next_taken: Array, trace: Array
) -> Array:
    """Gₜ = rₜ + γₜ (V(sₜ₊₁) + cₜ (Gₜ₊₁ − Q(sₜ₊₁, aₜ₊₁))) for every row (Munos et al. 2016).

    `trace` is c = λ min(1, π/μ) of the next action, and 0 where the return does not run on.
    """

    def prepend(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        current = row[0] + row[1] * later
        return current, current

    rows = (reward + discount * (next_value - trace * next_taken), discount * trace)
    return jax.lax.scan(prepend, jnp.zeros_like(reward[0]), rows, reverse=True)[1]


def lambda_returns(reward: Array, discount: Array, next_value: Array, trace: Array) -> Array:
    """Gₜ = rₜ + γₜ ((1 − λₜ) V(sₜ₊₁) + λₜ Gₜ₊₁) for every row (Sutton and Barto, 12.18).

    `trace` is λ where the return runs on into the next row and 0 elsewhere, the last row too.
    """
    return retrace(reward, discount, next_value, next_value, trace)


class EpisodeReturns(NamedTuple):
    """For each step of some episodes."""

    earned: Array  # the discounted rewards up to the episode's last step
    beyond: Array  # the discount on whatever follows that; 0 unless it was cut short
    last: Array  # that last step's index


def episode_returns(steps: Trajectory, gamma: float) -> EpisodeReturns:
    """On the host, for steps along one axis, episode after episode."""
    discounts = (gamma * steps.discount).tolist()
    earned, beyond = steps.reward.tolist(), list(discounts)
    for index in np.flatnonzero(~steps.is_last)[::-1].tolist():
        earned[index] += discounts[index] * earned[index + 1]
        beyond[index] *= beyond[index + 1]
    ends = np.flatnonzero(steps.is_last)
    last = np.repeat(ends, np.diff(ends, prepend=-1))
    return EpisodeReturns(np.array(earned), np.array(beyond), last)


def eligibility(decay: Array) -> Array:
    """Each row's share in the last row's error: the product of the γλ that lie between them."""
    return jax.lax.cumprod(decay.at[-1].set(1), reverse=True)


def munchausen_bonus(values: Array, mask: Array | None, action: Array) -> Array:
    """α [τ ln π(a|s)]₋₁⁰, with rewards of size 1 (Vieillard, Pietquin and Geist 2020)."""
    _, logs = policies.softmax(values, mask, MUNCHAUSEN_TEMPERATURE)
    scaled = MUNCHAUSEN_TEMPERATURE * policies.pick(logs, action)
    return MUNCHAUSEN_SCALE * jnp.maximum(scaled, MUNCHAUSEN_FLOOR)


def soft_policy(values: Array, mask: Array | None) -> tuple[Array, Array]:
    """The policy π that Munchausen bootstraps from, and its entropy bonus τ H(π)."""
    policy, logs = policies.softmax(values, mask, MUNCHAUSEN_TEMPERATURE)
    return policy, -MUNCHAUSEN_TEMPERATURE * (policy * logs).sum(-1)
