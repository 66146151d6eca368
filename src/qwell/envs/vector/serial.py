"""Instances of a single environment, stepped one after another in this process."""

from collections.abc import Sequence

import numpy as np

from qwell.envs.layout.observations import MASK_KEY
from qwell.envs.layout.rows import (
    DISCOUNT,
    GOAL,
    IS_LAST,
    NO_LEGAL_ACTION,
    ORDINARY_STEP,
    REWARD,
    SKIP,
    Layout,
    weighted,
)
from qwell.envs.layout.spaces import UserValue
from qwell.envs.protocols import (
    Continuation,
    GymEnv,
    find_mask,
    five_values,
    mask_method,
    split_reset,
)
from qwell.errors import InputError

NUMBERS = (float, int, np.number)


def _number(value: object, name: str) -> float:
    try:
        return float(np.asarray(value).item())
    except TypeError, ValueError:
        raise InputError(f"{name} is {value!r:.80}, but must be one number.") from None


def _reward(value: object, weights: tuple[float, ...] | None) -> float:
    values = np.ravel(np.asarray(value, object))
    is_numbers = values.size and all(isinstance(each, NUMBERS) for each in values)
    return weighted(values.astype(float), weights) if is_numbers else _number(value, "The reward")


class SerialVectorEnv:
    def __init__(
        self, envs: Sequence[GymEnv], layout: Layout, time_limit: int | None, owned: bool = True
    ) -> None:
        """Instances that are not `owned` are left open by `close`."""
        self.envs = envs
        self._layout = layout
        self._owned = owned
        self.views = np.zeros((len(envs), layout.view_width), layout.row_type)
        self._time_limit = time_limit or -1
        self._lengths = [0] * len(envs)
        self._mask_methods = [mask_method(env) for env in envs]

    def reset(self, seeds: list[int]) -> None:
        for index, seed in enumerate(seeds):
            self._restart(index, seed)

    def _restart(self, index: int, seed: int | None = None) -> None:
        result = self.envs[index].reset(seed=seed)
        observation, info = split_reset(result, self._layout.observations.space)
        self._layout.observations.write(observation, self.views[index])
        self._lengths[index] = 0
        if self._layout.masked:
            self._write_mask(index, observation, info, self.views, live=True)

    def _write_mask(
        self, index: int, observation: object, info: object, rows: np.ndarray, live: bool
    ) -> None:
        layout = self._layout
        in_dict = layout.observations.has_mask
        given = find_mask(observation, info, self._mask_methods[index], in_dict)
        # Without a mask, every action is legal in mid-episode, and none is known at the end.
        mask = live if given is None else layout.actions.masks.read(given)
        if live and given is not None and not layout.actions.parts.allows(mask):
            raise InputError(NO_LEGAL_ACTION)
        rows[index, layout.width : layout.view_width] = mask

    def step(self, actions: list[int], outcomes: np.ndarray, restart: bool = True) -> None:
        # This is the innermost loop of training, so attributes are read into locals first.
        layout = self._layout
        lengths = self._lengths
        element = layout.actions.element
        width, masked, goal = layout.width, layout.masked, layout.goal
        flat_shape, is_index = layout.observations.flat_shape, layout.observations.is_index
        outcomes[:, REWARD:] = ORDINARY_STEP
        finished = []
        for index, action in enumerate(actions):
            if action == SKIP:
                continue
            result: UserValue = self.envs[index].step(element(action))
            try:
                observation, reward, terminated, truncated, info = result
            except TypeError, ValueError:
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
            if layout.reward_weights or not isinstance(reward, NUMBERS):
                reward = _reward(reward, layout.reward_weights)
            outcomes[index, REWARD] = reward
            lengths[index] += 1
            over = False
            if terminated or truncated or lengths[index] == self._time_limit:
                if isinstance(terminated, Continuation):
                    discount, over = terminated
                    over = over or lengths[index] == self._time_limit
                else:
                    # Only a terminal state has discount 0. A time limit keeps 1, to bootstrap.
                    discount = 0.0 if _number(terminated, "terminated") else 1.0
                    over = True
                outcomes[index, DISCOUNT], outcomes[index, IS_LAST] = discount, over
                if over:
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
