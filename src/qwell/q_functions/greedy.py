"""A Q-function's greedy policy, as evaluation, `act`, clips and exports all run it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qwell.envs.layout.rows import split_view
from qwell.maths import policies
from qwell.q_functions import actor_state
from qwell.system import programs, runtime
from qwell.types import Array, Parameters

BLOCK = 4096


def greedy_step(
    q: Any, parameters: Parameters, observation: Array, mask: Array | None, state: Array | None
) -> tuple[Array, Array | None]:
    """Values, with −inf for illegal actions, and the actor state once the best is taken."""
    shape = actor_state.action_shape_of(q)
    masked = {"mask": mask} if shape else {}  # one part's values depend on the others' masks
    with runtime.full_precision():
        if state is None:
            return policies.legal(q(parameters, observation, **masked), mask), None
        is_first, context, carry = actor_state.unpack(state, shape)
        values, carry = q.step(parameters, observation, is_first, context, carry, **masked)
    values = policies.legal(values, mask)
    return values, actor_state.after_action(context, carry, best_action(q, values))


def best_action(q: Any, values: Array) -> Array:
    return q.parts.best(values) if actor_state.action_shape_of(q) else values.argmax(-1)


def _values(q: Any, width: int, parameters: Parameters, views: Array) -> Array:
    return greedy_step(q, parameters, *split_view(views, width), None)[0]


def values_program(q: Any, width: int) -> Callable[[Parameters, Array], Array]:
    """From [n, view_width] to [n, actions]. To an agent with memory, each begins an episode."""
    return programs.shared(_values, q, width)


def _step(
    q: Any, width: int, parameters: Parameters, views: Array, state: Array, reward: Array
) -> Any:
    state = actor_state.after_reward(state, reward)
    return greedy_step(q, parameters, *split_view(views, width), state)


def step_program(q: Any, width: int) -> Callable[..., tuple[Array, Array]]:
    """As `values_program`, with the actor state and the last reward."""
    return programs.shared(_step, q, width)


def in_blocks(program: Callable[..., Array], parameters: Parameters, rows: Array) -> Array:
    """One shape of input means one program, and bounded memory, however many the rows."""
    padded = np.resize(rows, (-(-len(rows) // BLOCK), BLOCK, rows.shape[1]))
    return np.concatenate([program(parameters, block) for block in padded])[: len(rows)]
