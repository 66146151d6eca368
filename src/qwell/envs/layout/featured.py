"""Observations replaced by the user's own features of them, computed in plain Python."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces
from gymnasium.vector import utils

from qwell.envs.layout.observations import Observations
from qwell.envs.layout.spaces import UserValue
from qwell.errors import InputError


class Featured(Observations):
    """Rows hold the features. `space` and `described` stay those of the environment."""

    def __init__(self, space: object, function: Callable[[UserValue], UserValue]) -> None:
        raw = self._raw = Observations(space)
        raw.set_offsets(0.0)  # its rows are float64 and only feed the function, so need none
        example = raw.restore(np.clip(0, raw.low, raw.high))
        try:
            size = np.asarray(function(example), float).size
        except (TypeError, ValueError) as error:
            raise InputError(
                f"features must turn an observation into a vector of numbers: {error}"
            ) from error
        super().__init__(spaces.Box(-np.inf, np.inf, (size,), np.float64))
        self.space = raw.space
        self.described = raw.described
        self.has_mask = raw.has_mask
        self.function = function
        self._takes_offset[:] = False  # an offset would change what a linear model can fit
        self.set_offsets(0.0)

    def write(self, observation: UserValue, row: np.ndarray) -> None:
        if row.ndim == 1:
            # Passing through a row gives the function the space's own types, whatever came in.
            raw_row = np.empty(self._raw.width)
            self._raw.write(observation, raw_row)
            return super().write(np.ravel(self.function(self._raw.restore(raw_row))), row)
        batched = utils.batch_space(self.space, len(row))
        for one, its_row in zip(utils.iterate(batched, observation), row, strict=True):
            self.write(one, its_row)


def observations_of(
    space: object, features: object, picture_size: int | None = None
) -> Observations:
    return Featured(space, features) if callable(features) else Observations(space, picture_size)
