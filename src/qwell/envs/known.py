"""What is known of an environment without playing it: its registration, model, masks and twin."""

import math
from typing import Any

import gymnasium
import numpy as np

from qwell.envs.compiled import CompiledEnv
from qwell.envs.layout.rows import Layout
from qwell.envs.model import Model, from_table
from qwell.envs.protocols import LooseGym
from qwell.types import Array

STEP_BY_THEIR_MODEL = ("gymnasium.envs.toy_text.", "qwell.envs.builtin.")
INDEPENDENT_COPIES = ("gymnasium.envs.", "qwell.envs.builtin.")
# Arguments that leave the task as it is. A time limit is compared apart.
NOT_OF_THE_TASK = {"render_mode", "max_episode_steps"}
NOT_OF_THE_TASK |= {"num_envs", "vectorization_mode", "vector_kwargs"}
HARMLESS_WRAPPERS = (
    gymnasium.wrappers.TimeLimit,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    LooseGym,
)


def class_name(env: Any) -> str:
    kind = type(env.unwrapped)
    return f"{kind.__module__}.{kind.__qualname__}"


def is_as_registered(spec: Any, time_limit: int | None) -> bool:
    registered = gymnasium.registry.get(spec.id) if spec else None
    if registered is None:
        return False
    ours, theirs = (
        {name: value for name, value in each.kwargs.items() if name not in NOT_OF_THE_TASK}
        for each in (spec, registered)
    )
    return (
        repr(ours) == repr(theirs)
        and time_limit == registered.max_episode_steps
        and spec.additional_wrappers == registered.additional_wrappers
    )


def listed_model(env: Any, layout: Layout) -> Model | None:
    """The transitions, if the environment lists them and no wrapper may have changed them."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        return None
    sizes = layout.observations.sizes
    while isinstance(env, HARMLESS_WRAPPERS):
        env = env.env
    if isinstance(model := getattr(env, "model", None), Model):
        return model
    if not (sizes and hasattr(env, "P")) or getattr(env, "fickle_passenger", False):
        return None
    first = int(layout.observations.start[0]) if len(sizes) == 1 else 0
    states, actions = range(first, first + math.prod(sizes)), layout.actions
    starts = getattr(env, "initial_state_distrib", None)
    return from_table(env.P, states, range(actions.first, actions.first + actions.count), starts)


def steps_by_its_model(env: Any) -> bool:
    return class_name(env).startswith(STEP_BY_THEIR_MODEL)


def legal_actions(env: Any, model: Model) -> Array:
    """Every state's mask, for an environment that steps by its model."""
    inner = env.unwrapped
    if hasattr(inner, "action_mask"):  # Taxi's, which is advice and so is not in its model
        return np.array([inner.action_mask(state) for state in range(model.states)], bool)
    return model.legal()


def written_twin(env: Any, time_limit: int | None) -> CompiledEnv | None:
    """For a classic control task that is exactly as registered."""
    from qwell.envs.compiled.twins import TWINS

    is_plain = is_as_registered(env.spec, time_limit) and not env.spec.kwargs
    return TWINS.get(class_name(env)) if is_plain else None
