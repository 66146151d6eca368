"""Observations replaced by the user's own features of them, computed in plain Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import utils

from qwell.envs.layout.observations import Observations
from qwell.errors import InputError
from qwell.types import Array


class Featured(Observations):
    """Rows hold the features. `space` and `described` stay those of the environment."""

    def __init__(self, space: Any, function: Callable[[Any], Any]) -> None:
        raw = self._raw = Observations(space)
        raw.set_offsets(0.0)  # its rows are float64, and only lead to the function
        example = raw.restore(np.clip(0, raw.low, raw.high))
        try:
            size = np.asarray(function(example), float).size
        except (TypeError, ValueError) as error:
            raise InputError(
                f"features must turn an observation into a vector of numbers: {error}"
            ) from error
        super().__init__(spaces.Box(-np.inf, np.inf, (size,), np.float64))
        self.space, self.described, self.has_mask = raw.space, raw.described, raw.has_mask
        self.function = function
        self._takes_offset[:] = False  # an offset would change what a linear model can fit
        self.set_offsets(0.0)

    def write(self, observation: Any, row: Array) -> None:
        if row.ndim == 1:
            # By way of a row, so that the function always gets the space's own types.
            self._raw.write(observation, raw_row := np.empty(self._raw.width))
            return super().write(np.ravel(self.function(self._raw.restore(raw_row))), row)
        batched = utils.batch_space(self.space, len(row))
        for one, its_row in zip(utils.iterate(batched, observation), row, strict=True):
            self.write(one, its_row)


def observations_of(space: Any, features: Any, picture_size: int | None = None) -> Observations:
    return Featured(space, features) if callable(features) else Observations(space, picture_size)
