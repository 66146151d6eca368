"""Actions of any supported space as indices from zero, and their masks."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from qwell.envs.layout.spaces import UserValue, describe, rebuild
from qwell.errors import InputError

MOST_ACTIONS = 4096


class Actions:
    """An action with several parts has an index for each combination, the last part fastest."""

    def __init__(self, space: object, bins: int | None = None) -> None:
        self.described = describe(space)
        self.bins = bins
        self.space: Any = rebuild(self.described)
        starts, stops, self.sizes = self._parts(self.space, bins)
        self.count = math.prod(self.sizes)
        if self.count > MOST_ACTIONS:
            raise InputError(
                f"The action space {space} has {self.count:,} actions, and the limit is "
                f"{MOST_ACTIONS:,}. Use fewer action_bins, or choose one part of the action a step."
            )
        parts = zip(starts, stops, self.sizes, strict=True)
        levels: list[np.ndarray] = [np.linspace(start, stop, size) for start, stop, size in parts]
        combinations = np.stack(np.meshgrid(*levels, indexing="ij"), -1).astype(self.space.dtype)
        self.elements: np.ndarray = combinations.reshape((self.count, *(self.space.shape or ())))
        is_discrete = isinstance(self.space, spaces.Discrete)
        self.first: int = self.described["start"] if is_discrete else 0
        self._integers = self.elements.tolist() if is_discrete else None

    @staticmethod
    def _parts(space: Any, bins: int | None) -> tuple[Any, Any, list[int]]:
        """The first value, the last value and the number of values of each part of an action."""
        if isinstance(space, spaces.Dict | spaces.Tuple):
            raise InputError(f"The action space {space} is nested. Make it one MultiDiscrete.")
        if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f":
            if bins is None or not space.is_bounded():
                raise InputError(
                    f"The action space {space} is continuous, and Qwell learns discrete actions. "
                    "Give it finite bounds and cut it into levels, for example with action_bins=5 "
                    "(--action-bins 5)."
                )
            return space.low.ravel(), space.high.ravel(), [bins] * space.low.size
        if bins is not None:
            raise InputError(f"action_bins is for continuous actions, and {space} is discrete.")
        if isinstance(space, spaces.Box):
            first, sizes = space.low, space.high.astype(object) - space.low.astype(object) + 1
        elif isinstance(space, spaces.MultiBinary):
            first, sizes = np.zeros(space.shape), np.full(space.shape, 2)
        else:
            first, sizes = space.start, space.n if space.shape == () else space.nvec
        first = np.ravel(first).astype(float)
        sizes = [int(size) for size in np.ravel(sizes)]
        return first, first + sizes - 1, sizes

    def element(self, index: int) -> UserValue:
        """The action with this index, as a member of the environment's own space."""
        if self._integers is None:
            return np.array(self.elements[index])
        return self._integers[index]

    def index(self, element: object) -> int:
        """The index of a member of the space; for a continuous one, of the nearest level."""
        levels = self.elements.reshape(self.count, -1)
        try:
            distance = np.abs(levels - np.asarray(element, float).reshape(levels[0].shape)).sum(-1)
        except (TypeError, ValueError):
            distance = np.array([np.nan])
        nearest = int(distance.argmin())
        if not distance[nearest] <= (np.inf if self.bins else 0):
            raise InputError(f"{element!r:.80} is not an action of {self.space}.")
        return nearest

    def mask(self, given: UserValue) -> np.ndarray:
        """A flag for each action. `given` is that, or a mask for each part, apart or joined."""
        has_parts = len(self.sizes) > 1
        try:
            is_apart = has_parts and isinstance(given, tuple | list) and np.ndim(given[0]) == 1
            flags = np.asarray(np.concatenate(given) if is_apart else given).ravel()
        except (ValueError, IndexError):
            flags = np.empty(0)
        legal = flags != 0
        if flags.dtype.kind == "b" or (flags.dtype.kind in "iuf" and (flags == legal).all()):
            by_part = has_parts and len(legal) == sum(self.sizes)
            if by_part and len(legal) == self.count and not (is_apart or legal.all()):
                raise InputError(
                    "The action mask could be for four combinations or for two parts. Give it as "
                    "a pair of masks, one for each part."
                )
            if by_part:
                each = np.split(legal, np.cumsum(self.sizes)[:-1])
                return np.all(np.meshgrid(*each, indexing="ij"), axis=0).ravel()
            if len(legal) == self.count:
                return legal
        raise InputError(
            f"The action mask is {given!r:.80}, but must hold a 0 or a 1 for each of the "
            f"{self.count} actions."
        )
