"""Old Gym and spec-style (dm_env, TF-Agents) environments, dressed as Gymnasium's."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from qwell.envs.layout.spaces import Space, describe, rebuild
from qwell.errors import InputError

LAST = 2  # the step type that closes an episode


class Adapter(gymnasium.Env[Any, Any]):
    def __init__(self, env: Any, observation_space: Space, action_space: Space) -> None:
        self.env = env
        self.observation_space, self.action_space = observation_space, action_space
        self.spec = spec if isinstance(spec := getattr(env, "spec", None), _EnvSpec) else None

    @property
    def action_masks(self) -> Any:
        return self.env.action_masks

    def _seed(self, seed: int | None) -> None:
        super().reset(seed=seed)
        if seed is not None and callable(getattr(self.env, "seed", None)):
            try:
                self.env.seed(seed)
            except NotImplementedError:  # TF-Agents' base class declares it without doing it
                return

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


_EnvSpec = gymnasium.envs.registration.EnvSpec


class LooseGym(Adapter):
    """Any mix of the old and the new Gym conventions, with or without a base class."""

    def __init__(self, env: Any) -> None:
        both = (rebuild(describe(space)) for space in (env.observation_space, env.action_space))
        super().__init__(env, *both)
        self._takes_seed = _takes_seed(env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._seed(None if self._takes_seed else seed)
        result = self.env.reset(seed=seed) if self._takes_seed else self.env.reset()
        return split_reset(result, self.observation_space)

    def step(self, action: Any) -> Any:
        return five_values(self.env.step(action))


def _takes_seed(env: Any) -> bool:
    arguments = inspect.signature(env.reset).parameters.values()
    return any(each.name == "seed" or each.kind is each.VAR_KEYWORD for each in arguments)


def split_reset(result: Any, space: Space) -> tuple[Any, dict[str, Any]]:
    """(observation, info), also where an old `reset` gives an observation that is a pair."""
    if not (isinstance(result, tuple) and len(result) == 2):
        return result, {}
    if not isinstance(result[1], Mapping):
        return (result[0], {}) if result[1] is None else (result, {})
    is_pair = isinstance(space, spaces.Tuple) and len(space) == 2
    if is_pair and isinstance(second := space[1], spaces.Dict) and set(second) == set(result[1]):  # type: ignore[index]
        return result, {}
    return result[0], dict(result[1])


def five_values(result: Any) -> Any:
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise InputError(
            f"step returned {result!r:.80}, but must return (observation, reward, terminated, "
            "truncated, info)."
        )
    if len(result) == 5:
        return result
    observation, reward, done, info = result
    info = info if isinstance(info, Mapping) else {}
    truncated = bool(done and info.get("TimeLimit.truncated"))
    return observation, reward, bool(done) and not truncated, truncated, info


class TimeSteps(Adapter):
    """`terminated` is 1 − discount, so that a discount below 1 in mid-episode is kept."""

    def __init__(self, env: Any) -> None:
        self._action_spec = env.action_spec()
        super().__init__(env, space_of(env.observation_spec()), space_of(self._action_spec))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._seed(seed)
        return self.env.reset().observation, {}

    def step(self, action: Any) -> Any:
        spec = self._action_spec
        moment = self.env.step(np.asarray(action, spec.dtype).reshape(spec.shape)[()])
        last, discount = bool(moment.step_type == LAST), float(np.squeeze(moment.discount))
        if last:
            terminated = True if discount == 0 else 1 - discount
        else:  # 1 would end the episode
            terminated = min(1 - discount, 1 - 1e-7)
        return moment.observation, moment.reward, terminated or False, last and discount > 0, {}


def space_of(spec: Any) -> Space:
    """Bounds in specs are inclusive, and a bounded whole number is a discrete choice."""
    if isinstance(spec, Mapping):
        return spaces.Dict({key: space_of(part) for key, part in spec.items()})
    if isinstance(spec, tuple | list):
        return spaces.Tuple([space_of(part) for part in spec])
    dtype, shape = np.dtype(spec.dtype), tuple(spec.shape)
    if hasattr(spec, "minimum"):
        low, high = spec.minimum, spec.maximum
    elif dtype.kind == "f":
        low, high = -np.inf, np.inf
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if dtype.kind in "iu" and shape == () and int(high) - int(low) < 2**16:
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low))
    return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), shape, dtype.type)


def is_jax_env(env: Any) -> bool:
    """gymnax, or Gymnasium's functional API."""
    return hasattr(env, "step_env") or (hasattr(env, "transition") and hasattr(env, "initial"))


def as_gymnasium(env: Any) -> gymnasium.Env[Any, Any]:
    if hasattr(env, "observation_spec") and hasattr(env, "action_spec"):
        return TimeSteps(env)
    needed = ("reset", "step", "observation_space", "action_space")
    if missing := [name for name in needed if getattr(env, name, None) is None]:
        raise InputError(
            f"{type(env).__name__} is not an environment: it has no {', '.join(missing)}. "
            "See docs/your-environment.md."
        )
    return env if isinstance(env, gymnasium.Env) and _takes_seed(env) else LooseGym(env)
