"""The compiled programs that give a Q-function's values, shared by all who play it."""

from collections.abc import Callable
from typing import Any

from qwell.envs.layout.rows import split_view
from qwell.maths import policies
from qwell.models import mind as minds
from qwell.system import programs, runtime
from qwell.types import Array, Parameters


def recall(
    q: Any, parameters: Parameters, observation: Array, mask: Array | None, mind: Array | None
) -> tuple[Array, Array | None]:
    """Values, with −inf for illegal actions, and the mind once the best of them is taken."""
    with runtime.full_precision():
        if mind is None:
            return policies.legal(q(parameters, observation), mask), None
        values, cue, carry = minds.think(q, parameters, observation, mind)
    values = policies.legal(values, mask)
    return values, minds.after_action(cue, carry, values.argmax(-1))


def _values(q: Any, width: int, parameters: Parameters, views: Array) -> Array:
    return recall(q, parameters, *split_view(views, width), None)[0]


def values_program(q: Any, width: int) -> Callable[[Parameters, Array], Array]:
    """From [n, view_width] to [n, actions]. To an agent with memory, each begins an episode."""
    return programs.shared(_values, q, width)


def _step(
    q: Any, width: int, parameters: Parameters, views: Array, mind: Array, reward: Array
) -> Any:
    return recall(q, parameters, *split_view(views, width), minds.after_outcome(mind, reward))


def recall_program(q: Any, width: int) -> Callable[..., tuple[Array, Array]]:
    return programs.shared(_step, q, width)
