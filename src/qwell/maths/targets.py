"""What a value should have been: returns, and the values that they bootstrap from.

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


class Jump(NamedTuple):
    """Several steps taken as one: the target is `reward + discount · V(next state of last)`."""

    reward: Array
    discount: Array
    last: Array  # the row of the window to bootstrap from


def discounts(steps: Trajectory, gamma: Array) -> Array:
    """γ, or 0 at an end. A time limit is not an end."""
    return gamma * (1 - steps.terminated)


def continues(window: Trajectory, cut_traces: bool) -> Array:
    """Whether the return of each row may run on into the next row.

    With `cut_traces` it stops before an exploring action, whose rewards say nothing about the
    greedy policy (Watkins 1989).
    """
    followed = window.on_policy[1:] if cut_traces else jnp.ones_like(window.truncated[1:])
    return ~window.ended & jnp.concatenate([followed, jnp.zeros_like(window.truncated[:1])])


def n_step(reward: Array, discount: Array, runs_on: Array) -> Jump:
    """G = r₀ + γ r₁ + … + γⁿ V(sₙ), from the first row to the first that does not run on."""

    def prepend(later: Jump, row: tuple[Array, Array, Array]) -> tuple[Jump, None]:
        reward, discount, runs_on = row
        return Jump(
            reward + jnp.where(runs_on, discount * later.reward, 0),
            discount * jnp.where(runs_on, later.discount, 1),
            jnp.where(runs_on, later.last + 1, 0),
        ), None

    final = Jump(reward[-1], discount[-1], jnp.zeros(reward.shape[1:], jnp.int32))
    rows = (reward[:-1], discount[:-1], runs_on[:-1])
    return jax.lax.scan(prepend, final, rows, reverse=True, unroll=len(reward) <= 8)[0]


def n_step_returns(
    reward: Array, discount: Array, next_value: Array, runs_on: Array, length: int
) -> Array:
    """`n_step` from every row. The last row must not run on."""
    rows = np.minimum(np.arange(length)[:, None] + np.arange(len(reward)), len(reward) - 1)
    jump = n_step(reward[rows], discount[rows], runs_on[rows])
    return (
        jump.reward + jump.discount * jnp.take_along_axis(next_value[rows], jump.last[None], 0)[0]
    )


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
