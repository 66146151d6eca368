"""What is known of an environment without playing it: its registration, model, masks and twin."""

import math

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from qwell.envs.compiled import CompiledEnv
from qwell.envs.layout.actions import Actions
from qwell.envs.layout.rows import Layout
from qwell.envs.layout.spaces import UserValue
from qwell.envs.model import Model, from_table
from qwell.envs.protocols import GymEnv, LooseGym

# The packages whose environments sample exactly their listed transitions, and that share no state.
STEP_BY_THEIR_MODEL = ("gymnasium.envs.toy_text.", "qwell.envs.builtin.")
INDEPENDENT = ("gymnasium.envs.", "qwell.envs.builtin.")
# Arguments that leave the task as it is. The time limit is compared separately.
NOT_OF_THE_TASK = {"render_mode", "max_episode_steps"}
NOT_OF_THE_TASK |= {"num_envs", "vectorization_mode", "vector_kwargs"}
HARMLESS_WRAPPERS = (
    gymnasium.wrappers.TimeLimit,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    LooseGym,
)


def _class_name(env: GymEnv) -> str:
    kind = type(env.unwrapped)
    return f"{kind.__module__}.{kind.__qualname__}"


def has_independent_instances(env: GymEnv) -> bool:
    return _class_name(env).startswith(INDEPENDENT)


def is_as_registered(spec: EnvSpec | None, time_limit: int | None) -> bool:
    if spec is None or spec.id not in gymnasium.registry:
        return False
    registered = gymnasium.registry[spec.id]
    ours, theirs = (
        {name: value for name, value in each.kwargs.items() if name not in NOT_OF_THE_TASK}
        for each in (spec, registered)
    )
    return (
        repr(ours) == repr(theirs)
        and time_limit == registered.max_episode_steps
        and spec.additional_wrappers == registered.additional_wrappers
    )


def listed_model(env: UserValue, layout: Layout) -> Model | None:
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
    states = range(first, first + math.prod(sizes))
    actions = range(layout.actions.first, layout.actions.first + layout.actions.count)
    return from_table(env.P, states, actions, getattr(env, "initial_state_distrib", None))


def steps_by_its_model(env: GymEnv) -> bool:
    return _class_name(env).startswith(STEP_BY_THEIR_MODEL)


def legal_actions(env: GymEnv, model: Model) -> np.ndarray:
    """Every state's mask, for an environment that steps by its model."""
    inner = env.unwrapped
    if hasattr(inner, "action_mask"):  # Taxi's mask is only advice, so its model does not show it
        return np.array([inner.action_mask(state) for state in range(model.states)], bool)
    return model.legal()


def classic_control_twin(
    env: GymEnv, time_limit: int | None, actions: Actions
) -> CompiledEnv | None:
    """The twin of a classic control task, if the task is exactly as registered."""
    from qwell.envs.compiled.twins import CONTINUOUS_TWINS, TWINS

    is_plain = env.spec and is_as_registered(env.spec, time_limit) and not env.spec.kwargs
    if is_plain and (twin := CONTINUOUS_TWINS.get(_class_name(env))):
        return twin(tuple(actions.fields[0].values.tolist()))
    return TWINS.get(_class_name(env)) if is_plain else None
