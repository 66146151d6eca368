"""Copies of a single environment, stepped one after another in this process."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from qwell.envs.layout.observations import MASK_KEY
from qwell.envs.layout.rows import (
    GOAL,
    NO_LEGAL_ACTION,
    REWARD,
    SKIP,
    TERMINATED,
    TRUNCATED,
    Layout,
)
from qwell.envs.protocols import five_values, split_reset
from qwell.errors import InputError
from qwell.types import Array

NUMBERS = (float, int, np.number)


def mask_method(env: Any) -> Callable[[], Any] | None:
    found = env.has_wrapper_attr("action_masks") and env.get_wrapper_attr("action_masks")
    if found is None or found is False:
        return None
    return found if callable(found) else lambda: env.get_wrapper_attr("action_masks")


def find_mask(observation: Any, info: Any, method: Callable[[], Any] | None, in_dict: bool) -> Any:
    """The mask in whichever of the three conventions it comes, or None."""
    if in_dict and MASK_KEY in observation:
        return observation[MASK_KEY]
    if isinstance(info, Mapping) and MASK_KEY in info:
        return info[MASK_KEY]
    return method() if method else None


def _number(value: Any, name: str) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise InputError(f"{name} is {value!r:.80}, but must be one number.") from None


class SerialVectorEnv:
    def __init__(
        self, envs: Sequence[Any], layout: Layout, time_limit: int | None, owned: bool = True
    ) -> None:
        self.envs, self._layout, self._owned = envs, layout, owned
        self.views = np.zeros((len(envs), layout.view_width), layout.row_type)
        self._time_limit = time_limit or -1
        self._ages = [0] * len(envs)
        self._mask_methods = [mask_method(env) for env in envs]

    def reset(self, seeds: list[int]) -> None:
        for index, seed in enumerate(seeds):
            self._restart(index, seed)

    def _restart(self, index: int, seed: int | None = None) -> None:
        result = self.envs[index].reset(seed=seed)
        observation, info = split_reset(result, self._layout.observations.space)
        self._layout.observations.write(observation, self.views[index])
        self._ages[index] = 0
        if self._layout.masked:
            self._write_mask(index, observation, info, self.views, live=True)

    def _write_mask(self, index: int, observation: Any, info: Any, rows: Array, live: bool) -> None:
        layout = self._layout
        in_dict = layout.observations.has_mask
        given = find_mask(observation, info, self._mask_methods[index], in_dict)
        # With no mask, all is legal in a live state, and nothing is known of a last one.
        mask = live if given is None else layout.actions.mask(given)
        if live and not np.count_nonzero(mask):
            raise InputError(NO_LEGAL_ACTION)
        rows[index, layout.width : layout.view_width] = mask

    def step(self, actions: list[int], outcomes: Array, restart: bool = True) -> None:
        layout, ages, element = self._layout, self._ages, self._layout.actions.element
        width, masked, goal = layout.width, layout.masked, layout.goal
        flat_shape, is_index = layout.observations.flat_shape, layout.observations.is_index
        outcomes[:, REWARD:] = 0
        finished = []
        for index, action in enumerate(actions):
            if action == SKIP:
                continue
            result = self.envs[index].step(element(action))
            try:
                observation, reward, terminated, truncated, info = result
            except (TypeError, ValueError):
                observation, reward, terminated, truncated, info = five_values(result)
            kind = type(observation)
            if kind is int and is_index:
                outcomes[index, 0] = observation
            elif (
                kind is np.ndarray
                and observation.shape == flat_shape
                and observation.dtype.kind in "fiub"
            ):
                outcomes[index, :width] = observation
            else:
                layout.observations.write(observation, outcomes[index])
            if not isinstance(reward, NUMBERS):
                reward = _number(reward, "The reward")
            outcomes[index, REWARD] = reward
            ages[index] += 1
            over = False
            if terminated or truncated or ages[index] == self._time_limit:
                terminated = _number(terminated, "terminated")
                if not 0 <= terminated <= 1:  # a winner's number, say; a fraction is a discount
                    terminated = 1
                truncated = bool(truncated) or ages[index] == self._time_limit
                outcomes[index, TERMINATED], outcomes[index, TRUNCATED] = terminated, truncated
                if over := terminated == 1 or truncated:
                    finished.append(index)
            if masked:
                self._write_mask(index, observation, info, outcomes, live=not over)
            elif info and MASK_KEY in info:
                raise InputError("An action mask appears in info. Give it from reset onwards.")
            if goal:
                outcomes[index, GOAL] = _number(info.get(goal, np.nan), f"info[{goal!r}]")
        self.views[:] = outcomes[:, :REWARD]
        if restart:
            for index in finished:
                self._restart(index)

    def close(self) -> None:
        for env in self.envs if self._owned else ():
            env.close()
