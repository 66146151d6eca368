"""A Gymnasium vector environment as `VectorEnv`, whichever way it resets its finished episodes."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from qwell.envs.layout import rows
from qwell.envs.layout.observations import MASK_KEY
from qwell.envs.layout.rows import DISCOUNT, GOAL, IS_LAST, IS_PADDING, REWARD, SKIP, Layout
from qwell.envs.layout.spaces import UserValue


def has_mask_method(env: UserValue) -> bool:
    """Whether every sub-env has `action_masks`. Only Sync and Async vector envs can be asked."""
    call = getattr(env.unwrapped, "call", None)
    return bool(call and all(call("has_wrapper_attr", "action_masks")))


def _has(info: dict[str, Any], key: str, index: int) -> bool:
    """Beside each key, Gymnasium flags the sub-envs that gave it."""
    return bool(info[f"_{key}"][index]) if f"_{key}" in info else key in info


def _per_env(info: dict[str, Any], key: str, count: int) -> list[Any]:
    """Each sub-env's entry in `info`, or None where it gave none."""
    return [_of_env(info[key], i) if _has(info, key, i) else None for i in range(count)]


def _of_env(batched: UserValue, index: int) -> UserValue:
    """A mask for a Dict or a Tuple of actions is batched field by field."""
    if isinstance(batched, dict):
        flags = {f"_{key}" for key in batched}
        given = [key for key in batched if key not in flags and _has(batched, key, index)]
        return {key: _of_env(batched[key], index) for key in given}
    return (
        tuple(_of_env(x, index) for x in batched) if isinstance(batched, tuple) else batched[index]
    )


class GymnasiumVectorEnv:
    def __init__(self, env: VectorEnv[UserValue, UserValue, UserValue], layout: Layout) -> None:
        self._env = env
        self._layout = layout
        self._num_envs = env.num_envs
        self.views = np.zeros((self._num_envs, layout.view_width), layout.row_type)
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._resetting = np.zeros(self._num_envs, bool)
        self._ask_for_masks = layout.masked and has_mask_method(env)

    def reset(self, seeds: list[int]) -> None:
        # Not every vector env takes a list of seeds. Gymnasium's own count up from a single one.
        self._observe(*self._env.reset(seed=seeds[0]))
        self._resetting[:] = False
        self._layout.require_legal_action(self.views[~self._resetting])

    def _observe(self, observation: Any, info: dict[str, Any], which: Any = slice(None)) -> None:
        layout = self._layout
        layout.observations.write(observation, self.views)
        if not layout.masked:
            return
        if layout.observations.has_mask:
            masks = _per_env(observation, MASK_KEY, self._num_envs)
        elif self._ask_for_masks and MASK_KEY not in info:
            masks = self._env.unwrapped.call("action_masks")  # type: ignore[attr-defined]
        else:
            masks = _per_env(info, MASK_KEY, self._num_envs)
        for index in np.arange(self._num_envs)[which]:
            given = masks[index]
            self.views[index, layout.width :] = given is None or layout.actions.masks.read(given)

    def step(self, actions: list[int], outcomes: np.ndarray, restart: bool = True) -> None:
        layout = self._layout
        # A sub-env cannot skip a step, so it takes its first legal action instead.
        chosen = rows.as_array(actions, layout.actions.parts.shape)
        chosen = np.where(chosen == SKIP, layout.first_legal(self.views), chosen)
        elements = layout.actions.elements(chosen)
        observation, reward, terminated, truncated, info = self._env.step(elements)
        over = np.logical_or(terminated, truncated)
        self._observe(observation, info)
        outcomes[:, :REWARD] = self.views
        outcomes[:, REWARD] = rows.weighted(
            np.reshape(reward, (len(over), -1)), layout.reward_weights
        )
        outcomes[:, DISCOUNT] = np.logical_not(terminated)
        outcomes[:, IS_LAST] = over | self._resetting
        outcomes[:, IS_PADDING] = self._resetting
        outcomes[:, GOAL] = self._goals(info)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = over
        elif over.any() and self._mode is AutoresetMode.SAME_STEP:
            self._write_last_steps(info, over, outcomes)
        elif over.any():
            self._observe(*self._env.reset(options={"reset_mask": over}), which=over)
        self._layout.require_legal_action(self.views[~self._resetting])

    def _goals(self, info: dict[str, Any]) -> np.ndarray:
        goal = self._layout.goal
        return np.array(_per_env(info, goal, self._num_envs), float) if goal else np.zeros(1)

    def _write_last_steps(
        self, info: dict[str, Any], over: np.ndarray, outcomes: np.ndarray
    ) -> None:
        layout = self._layout
        last_info = info.get("final_info", {})
        masks = _per_env(last_info, MASK_KEY, self._num_envs)
        for index in np.flatnonzero(over):
            observation = info["final_obs"][index]
            layout.observations.write(observation, outcomes[index])
            mask = observation[MASK_KEY] if layout.observations.has_mask else masks[index]
            outcomes[index, layout.width : REWARD] = mask is not None and layout.actions.masks.read(
                mask
            )
        outcomes[:, GOAL] = np.where(over, self._goals(last_info), outcomes[:, GOAL])

    def close(self) -> None:
        pass  # the task closes the environment
