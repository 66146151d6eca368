"""What an agent keeps from one step to the next, as one row of numbers for each copy.

A row is a `Cue` and then the Q-function's carry. All zeros is the start of an episode.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from qwell.types import Array, Cue, Parameters

CUE = len(Cue._fields)


def remembers(q: Any) -> bool:
    return getattr(q, "carry_size", 0) > 0


def blank(q: Any, copies: int) -> Array:
    return np.zeros((copies, CUE + q.carry_size), np.float32)


def carry_of(mind: Array) -> Array:
    return mind[:, CUE:]


def think(
    q: Any, parameters: Parameters, observation: Array, mind: Array, noise: Array | None = None
) -> tuple[Array, Cue, Array]:
    """The values, the cue that they rest on, and the next carry."""
    cue = Cue(*(mind[:, column] for column in range(CUE)))
    if "members" in parameters:  # in training, each episode is given to one of a family
        cue = cue._replace(member=jnp.where(cue.begun > 0, cue.member, parameters["members"]))
    values, carry = q.step(parameters, observation, cue, carry_of(mind), noise)
    return values, cue, carry


def after_action(cue: Cue, carry: Array, action: Array) -> Array:
    ones = jnp.ones_like(cue.begun)
    cue = Cue(ones, action.astype(jnp.float32), 0 * ones, cue.member)
    return jnp.concatenate([*(column[:, None] for column in cue), carry], -1)


def after_outcome(mind: Array, reward: Array, ended: Array | None = None) -> Array:
    place = Cue._fields.index("reward")
    mind = jnp.concatenate([mind[:, :place], reward[:, None], mind[:, place + 1 :]], -1)
    return mind if ended is None else jnp.where(ended[:, None], 0, mind)
