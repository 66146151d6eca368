"""Which parts of an observation are images, and how large ones are downsampled."""

import numpy as np
from gymnasium import spaces

from qwell.envs.layout.spaces import Space
from qwell.types import Array, ImageLayout

LEAST_SIDE = 3
# The least sides at which convolutions are the default.
BOARD_SIDE = 8  # for an image with channels
GREY_SIDE = 28  # for a matrix of bytes
ANY_SIDE = 60  # for any matrix


def _value_range(space: Space) -> tuple[float, float]:
    """The bounds of a Box or a MultiBinary over all of its entries."""
    return np.min(getattr(space, "low", 0)), np.max(getattr(space, "high", 1))


def image_of(space: Space, column: int = 0) -> ImageLayout | None:
    """The space read as an image. Channels come first or last, or both for stacked colour."""
    if not isinstance(space, spaces.Box | spaces.MultiBinary) or not 2 <= len(space.shape) <= 4:
        return None
    shape = tuple(space.shape)
    if len(shape) == 2:
        shape = (1, *shape, 1)
    elif len(shape) == 3:
        # Two equal neighbours are the sides. Failing that, the channels are the shorter end.
        channels_last = shape[0] == shape[1] or (shape[1] != shape[2] and shape[2] <= shape[0])
        shape = (1, *shape) if channels_last else (*shape, 1)
    lead, height, width, trail = shape
    if min(height, width) < LEAST_SIDE:
        return None
    low, high = _value_range(space)
    is_bytes = np.dtype(space.dtype).kind != "f" and low >= 0 and high <= 255
    return ImageLayout(column, lead, height, width, trail, max(int(high), 1) if is_bytes else 0)


def wants_convolutions(space: Space) -> bool:
    if (image := image_of(space)) is None:
        return False
    if len(space.shape or ()) == 2:  # a small matrix may as well be readings or a one-hot position
        return image.side >= (GREY_SIDE if image.top > 1 else ANY_SIDE)
    return image.side >= BOARD_SIDE


class Downsampler:
    """Averages whole blocks of pixels, to leave each side between `side` and twice that."""

    def __init__(self, space: Space, image: ImageLayout, side: int) -> None:
        self._image = image
        self._shape = space.shape or ()
        self._down = max(image.height // side, 1)
        self._across = max(image.width // side, 1)
        self._sides = (image.height // self._down, image.width // self._across)
        # Only full-range bytes are rounded: blocks of flags or small codes would round to zero.
        self._rounds = image.top == 255
        low, high = _value_range(space)
        shape = (image.lead, *self._sides, image.trail)
        self.space = spaces.Box(low, high, shape, np.uint8 if self._rounds else np.float32)

    @classmethod
    def of(cls, space: Space, side: int | None) -> "Downsampler | None":
        """None unless the space is an image that is large enough to halve."""
        image = image_of(space)
        if not (side and image and wants_convolutions(space)):
            return None
        return cls(space, image, side) if max(image.height, image.width) >= 2 * side else None

    def __call__(self, images: Array) -> Array:
        """[n, values] to [n, fewer values], in NumPy or in JAX."""
        full = self._image
        height, width = self._sides
        planes = images.reshape(-1, full.height, full.width * full.trail)
        planes = planes[:, : height * self._down, : width * self._across * full.trail]
        rows = planes.reshape(-1, self._down, planes.shape[-1]).sum(1, dtype=np.float32)
        blocks = rows.reshape(-1, self._across, full.trail)
        total: Array = sum(blocks[:, place] for place in range(self._across))
        count = self._down * self._across
        if self._rounds:
            # The added quarter keeps means off the ties that NumPy and XLA could round apart.
            mean = total.__array_namespace__().floor((total + 0.25) / count + 0.5)
        else:
            mean = total / count
        return mean.reshape(images.shape[0], -1)

    def enlarge(self, values: np.ndarray) -> np.ndarray:
        """One downsampled image at its full size, by repeating pixels."""
        small = values.reshape(self.space.shape)
        rows = np.minimum(np.arange(self._image.height) // self._down, self._sides[0] - 1)
        columns = np.minimum(np.arange(self._image.width) // self._across, self._sides[1] - 1)
        return small[:, rows][:, :, columns].reshape(self._shape)
