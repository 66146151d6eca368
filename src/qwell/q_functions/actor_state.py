"""What an agent keeps from one step to the next, as one row of numbers for each environment.

A row holds whether the episode has started, the last action and reward, the policy that is
playing, and then the Q-function's carry. All zeros is the start of an episode.
"""

import jax.numpy as jnp
import numpy as np

from qwell.types import Array, Context

STARTED, ACTION, REWARD, POLICY, CARRY = range(5)


def has_memory(q: object) -> bool:
    return getattr(q, "carry_size", 0) > 0


def initial(q: object, num_envs: int) -> Array:
    return np.zeros((num_envs, CARRY + getattr(q, "carry_size", 0)), np.float32)


def unpack(state: Array) -> tuple[Array, Context, Array]:
    """`is_first`, the context and the carry."""
    context = Context(state[:, ACTION], state[:, REWARD], state[:, POLICY])
    return state[:, STARTED] == 0, context, state[:, CARRY:]


def after_action(context: Context, carry: Array, action: Array) -> Array:
    ones = jnp.ones_like(context.policy)
    columns = (ones, action.astype(jnp.float32), 0 * ones, context.policy)
    return jnp.concatenate([*(column[:, None] for column in columns), carry], -1)


def after_reward(state: Array, reward: Array, is_first: Array | None = None) -> Array:
    state = jnp.concatenate([state[:, :REWARD], reward[:, None], state[:, REWARD + 1 :]], -1)
    return state if is_first is None else jnp.where(is_first[:, None], 0, state)
