"""Value iteration on a sparse model."""

from typing import Any, NamedTuple

import numpy as np

from qwell.types import Array

TOLERANCE = 1e-9  # of the largest value


class Sweeps(NamedTuple):
    q: Array  # [action, state], so that the maximum runs down whole rows
    values: Array
    change: float  # in the last sweep
    settled: bool


def value_iteration(
    moves: Any,
    reward: Array,
    gamma: float,
    values: Array,
    most: int,
    policy: Array | None = None,
    stuck_value: float = 0.0,
) -> Sweeps:
    """Sweep Q = r + γ P V until it settles, or `most` times.

    `moves` is P, [action * state, state], less whatever ends the episode. `reward` and `policy`
    are [action, state], and a reward of −inf marks an action that cannot be taken.
    """
    illegal = np.isinf(reward)
    stuck = np.flatnonzero(illegal.all(0))
    tolerance = TOLERANCE * max(1 - gamma, 1e-4)  # the error is within change · γ / (1 − γ)
    for _ in range(most):
        q = (moves @ (gamma * values)).reshape(reward.shape)
        q += reward
        updated = q.max(0) if policy is None else (np.where(illegal, 0, q) * policy).sum(0)
        updated[stuck] = stuck_value
        change, values = float(np.abs(updated - values).max()), updated
        if settled := change <= tolerance * np.abs(values).max():
            break
    return Sweeps(q, values, change, bool(settled))
