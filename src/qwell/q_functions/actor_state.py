"""What an agent keeps from one step to the next, as one row of numbers for each environment.

A row holds whether the episode has started, the last action and reward, the policy that is
playing, any further parts of that action, and then the Q-function's carry. All zeros is the start
of an episode.
"""

import math

import jax.numpy as jnp
import numpy as np

from qwell.maths.action_parts import ActionParts
from qwell.types import Array, Context

STARTED, ACTION, REWARD, POLICY, REST = range(5)


def has_memory(q: object) -> bool:
    return getattr(q, "carry_size", 0) > 0


def action_shape_of(q: object) -> tuple[int, ...]:
    """Only a network may have factored actions."""
    parts = getattr(q, "parts", None)
    return parts.shape if isinstance(parts, ActionParts) else ()


def _carry_start(action_shape: tuple[int, ...]) -> int:
    return REST + math.prod(action_shape) - 1


def initial(q: object, num_envs: int) -> Array:
    start = _carry_start(action_shape_of(q))
    return np.zeros((num_envs, start + getattr(q, "carry_size", 0)), np.float32)


def carry_in(state: Array, action_shape: tuple[int, ...]) -> Array:
    return state[:, _carry_start(action_shape) :]


def unpack(state: Array, action_shape: tuple[int, ...] = ()) -> tuple[Array, Context, Array]:
    """`is_first`, the context and the carry."""
    action = state[:, ACTION]
    if action_shape:
        action = jnp.concatenate([action[:, None], state[:, REST : _carry_start(action_shape)]], -1)
    context = Context(action, state[:, REWARD], state[:, POLICY])
    return state[:, STARTED] == 0, context, carry_in(state, action_shape)


def after_action(context: Context, carry: Array, action: Array) -> Array:
    ones, action = jnp.ones_like(context.policy), action.astype(jnp.float32)
    if action.ndim > 1:
        action, carry = action[:, 0], jnp.concatenate([action[:, 1:], carry], -1)
    columns = (ones, action, 0 * ones, context.policy)
    return jnp.concatenate([*(column[:, None] for column in columns), carry], -1)


def after_reward(state: Array, reward: Array, is_first: Array | None = None) -> Array:
    state = jnp.concatenate([state[:, :REWARD], reward[:, None], state[:, REWARD + 1 :]], -1)
    return state if is_first is None else jnp.where(is_first[:, None], 0, state)
