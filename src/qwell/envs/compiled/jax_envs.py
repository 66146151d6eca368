"""gymnax environments and Gymnasium's functional ones, for the compiled loop."""

import contextlib
import pickle
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from qwell.envs.layout.actions import Actions
from qwell.envs.layout.observations import MASK_KEY, Observations
from qwell.envs.layout.spaces import describe, rebuild
from qwell.errors import InputError
from qwell.system import programs, runtime
from qwell.types import Array

KEY_DRAWS = 2
_study: ContextVar[str] = ContextVar("study", default="")


def _key(uniforms: Array) -> Array:
    return jax.lax.bitcast_convert_type(uniforms, jnp.uint32)


class Gymnax:
    def __init__(self, env: Any, params: Any) -> None:
        if not hasattr(env, "is_truncated"):
            raise InputError("This gymnax reports a time limit as an end. Install gymnax 1.1.")
        self.env, self.params = env, params
        self.spaces = (env.observation_space(params), env.action_space(params))
        self.time_limit = int(params.max_steps_in_episode)

    def reset(self, key: Array) -> tuple[Any, Any, Any]:
        observation, state = self.env.reset(key, self.params)
        return state, observation, {}

    def step(self, state: Any, action: Array, key: Array) -> tuple[Any, ...]:
        # `step` resets a finished episode at once, and leaves its last observation in `info`.
        _, state, *outcome, info = self.env.step(key, state, action, self.params)
        return state, info["final_observation"], {}, *outcome


class Functional:
    time_limit = None

    def __init__(self, env: Any, params: Any) -> None:
        self.env, self.spaces = env, (env.observation_space, env.action_space)
        # Left out where possible, so that each function's own default applies.
        self.params = () if params is None else (params,)

    def _seen(self, state: Any, key: Array) -> tuple[Any, Any, Any]:
        observation = self.env.observation(state, key, *self.params)
        return state, observation, self.env.state_info(state, *self.params)

    def reset(self, key: Array) -> tuple[Any, Any, Any]:
        first, second = jax.random.split(key)
        return self._seen(self.env.initial(first, *self.params), second)

    def step(self, state: Any, action: Array, key: Array) -> tuple[Any, ...]:
        env, keys = self.env, jax.random.split(key, 4)
        following = env.transition(state, action, keys[0], *self.params)
        reward = env.reward(state, action, following, keys[1], *self.params)
        terminated = env.terminal(following, keys[2], *self.params)
        return *self._seen(following, keys[3]), reward, terminated, False


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class JaxEnv:
    """A `CompiledEnv` whose state is the environment's own, its observation, and its mask."""

    reset_draws: ClassVar[int] = KEY_DRAWS
    step_draws: ClassVar[int] = KEY_DRAWS

    inner: Gymnax | Functional
    observations: Observations
    actions: Actions

    def _state(self, state: Any, observation: Any, info: Any) -> Any:
        holder = observation if self.observations.has_mask else info
        return state, observation, holder.get(MASK_KEY)

    def reset(self, uniforms: Array) -> Any:
        first = self._state(*self.inner.reset(_key(uniforms)))
        # A first state often holds plain numbers, where later ones hold arrays of another type.
        later = jax.eval_shape(self.step, first, np.int32(0), uniforms)[0]
        return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), first, later)

    def step(self, state: Any, action: Array, uniforms: Array) -> tuple[Any, Array, Array, Array]:
        element = jnp.asarray(self.actions.elements)[action]
        *seen, reward, terminated, truncated = self.inner.step(state[0], element, _key(uniforms))
        outcome = (jnp.reshape(value, ()) for value in (reward, terminated, truncated))
        return self._state(*seen), next(outcome), next(outcome), next(outcome).astype(bool)

    def observe(self, state: Any) -> tuple[Array, Array | None]:
        _, observation, mask = state
        parts = []
        for field in self.observations.fields:
            value = observation
            for key in field.path:
                value = value[key]
            value, start = jnp.ravel(value), self.observations.start_of(field)
            # Before the cast, which would merge large whole numbers.
            parts.append((value - start if start.any() else value).astype(jnp.float32))
        return jnp.concatenate(parts), None if mask is None else jnp.ravel(mask) != 0

    @cached_property
    def state_shapes(self) -> Any:
        return jax.eval_shape(self.reset, np.zeros(KEY_DRAWS, np.float32))

    def is_masked(self) -> bool:
        """It also refuses a wrong shape, which would only be a puzzle once compiled."""
        _, observation, mask = jax.tree.map(lambda x: np.zeros(x.shape), self.state_shapes)
        self.observations.write(observation, np.empty(self.observations.width))
        if mask is not None and mask.size != self.actions.count:
            raise InputError(
                f"The action mask has {mask.size} flags, but needs one for each of the "
                f"{self.actions.count} actions."
            )
        return mask is not None

    @cached_property
    def programs(self) -> tuple[Any, Any]:
        return programs.jit(self.reset), programs.jit(self.step)


@contextlib.contextmanager
def sharing(study: str) -> Iterator[None]:
    """Equal environments of one study become one, whose programs are then traced only once.

    Beyond a study that is unsafe: a global that the environment reads may have been changed.
    """
    before = _study.set(study)
    try:
        yield
    finally:
        _study.reset(before)


@lru_cache(maxsize=8)
def _first_of(*identity: Any) -> list[JaxEnv]:
    return []


def adapt(made: Any, action_bins: int | None) -> JaxEnv:
    """From an environment, or the pair of one and its parameters that `gymnax.make` gives."""
    runtime.configure()
    env, params = made if isinstance(made, tuple) else (made, getattr(made, "default_params", None))
    inner = Gymnax(env, params) if hasattr(env, "step_env") else Functional(env, params)
    first = []
    with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
        if study := _study.get():
            first = _first_of(study, pickle.dumps((env, params)), action_bins)
    if not first:
        seen, actions = inner.spaces
        first.append(JaxEnv(inner, Observations(seen), Actions(actions, action_bins)))
    return first[0]


class PythonView(gymnasium.Env[Any, Any]):
    """One copy, stepped from Python: for `qwell.environment`, and for features in plain Python."""

    def __init__(self, compiled: JaxEnv) -> None:
        self.compiled = compiled
        self.observation_space, self.action_space = (
            rebuild(describe(space)) for space in compiled.inner.spaces
        )

    def _seen(self) -> tuple[Any, dict[str, Any]]:
        observation, mask = jax.device_get(self._state[1:])
        return observation, {} if mask is None else {MASK_KEY: mask}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.compiled.programs[0](
            jax.device_put(self.np_random.random(KEY_DRAWS, np.float32), runtime.host())
        )
        return self._seen()

    def step(self, action: Any) -> Any:
        index = np.int32(self.compiled.actions.index(action))
        uniforms = self.np_random.random(KEY_DRAWS, np.float32)
        self._state, *outcome = self.compiled.programs[1](self._state, index, uniforms)
        observation, info = self._seen()
        return observation, float(outcome[0]), bool(outcome[1]), bool(outcome[2]), info
