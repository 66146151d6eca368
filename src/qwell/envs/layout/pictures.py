"""Which parts of an observation are pictures, and how large ones are shrunk."""

from typing import Any

import numpy as np
from gymnasium import spaces

from qwell.types import Array, Picture

LEAST_SIDE = 3
# From these sides on, convolutions are the default: with channels, for plain bytes, and for all.
BOARD_SIDE, GREY_SIDE, ANY_SIDE = 8, 28, 60


def picture_of(space: Any, column: int = 0) -> Picture | None:
    """Channels may come first or last, or both where colour frames are stacked."""
    if not isinstance(space, spaces.Box | spaces.MultiBinary) or not 2 <= len(space.shape) <= 4:
        return None
    shape = tuple(space.shape)
    if len(shape) == 2:
        shape = (1, *shape, 1)
    elif len(shape) == 3:
        # Two equal neighbours are the sides. Failing that, the channels are the shorter end.
        last = shape[0] == shape[1] or (shape[1] != shape[2] and shape[2] <= shape[0])
        shape = (1, *shape) if last else (*shape, 1)
    if min(shape[1:3]) < LEAST_SIDE:
        return None
    low, high = np.min(getattr(space, "low", 0)), np.max(getattr(space, "high", 1))
    is_bytes = np.dtype(space.dtype).kind != "f" and low >= 0 and high <= 255
    lead, height, width, trail = shape
    return Picture(column, lead, height, width, trail, max(int(high), 1) if is_bytes else 0)


def wants_convolutions(space: Any) -> bool:
    if (picture := picture_of(space)) is None:
        return False
    if len(space.shape) == 2:  # as likely a table of readings, or a one-hot place
        return picture.side >= (GREY_SIDE if picture.top > 1 else ANY_SIDE)
    return picture.side >= BOARD_SIDE


class Shrink:
    """Averages whole blocks of pixels, to leave each side at `side` or up to twice that."""

    def __init__(self, space: Any, picture: Picture, side: int) -> None:
        self._raw, self._shape = picture, space.shape
        self._down, self._across = max(picture.height // side, 1), max(picture.width // side, 1)
        self._sides = (picture.height // self._down, picture.width // self._across)
        limits = (np.min(getattr(space, "low", 0)), np.max(getattr(space, "high", 1)))
        # Blocks of marks or small codes would round to nothing.
        self._rounds = picture.top == 255
        shape = (picture.lead, *self._sides, picture.trail)
        self.space = spaces.Box(*limits, shape, np.uint8 if self._rounds else np.float32)

    @classmethod
    def of(cls, space: Any, side: int | None) -> "Shrink | None":
        picture = picture_of(space)
        if (
            not (side and picture and wants_convolutions(space))
            or max(picture.height, picture.width) < 2 * side
        ):
            return None
        return cls(space, picture, side)

    def __call__(self, pictures: Array) -> Array:
        """[n, values] to fewer values, in NumPy or in JAX."""
        raw, (height, width) = self._raw, self._sides
        planes = pictures.reshape(-1, raw.height, raw.width * raw.trail)
        planes = planes[:, : height * self._down, : width * self._across * raw.trail]
        rows = planes.reshape(-1, self._down, planes.shape[-1]).sum(1, dtype=np.float32)
        blocks = rows.reshape(-1, self._across, raw.trail)
        total: Array = sum(blocks[:, place] for place in range(self._across))
        count = self._down * self._across
        # A little over a half, so that no mean falls on an edge that two libraries round apart.
        mean = (total + 0.25) / count + 0.5 if self._rounds else total / count
        mean = mean.__array_namespace__().floor(mean) if self._rounds else mean
        return mean.reshape(pictures.shape[0], -1)

    def enlarge(self, values: Array) -> Array:
        """One picture at its first size, though not in its first detail."""
        raw, small = self._raw, values.reshape(self.space.shape)
        rows = np.minimum(np.arange(raw.height) // self._down, self._sides[0] - 1)
        columns = np.minimum(np.arange(raw.width) // self._across, self._sides[1] - 1)
        return small[:, rows][:, :, columns].reshape(self._shape)
