"""From observation rows to what a network takes in: stacked, standardised, and one-hot."""

from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np

from qwell.parts.encoders import Inputs, InputShapes
from qwell.parts.layers import one_hot
from qwell.types import Array, ImageLayout, Parameters, frame_bytes, input_width

# Each image, in bytes where it can be, and then any other columns: all [..., stack, values].
type Frames = tuple[Array, ...]

IMAGE_REACH = 5.0  # spreads from the mean image that the furthest pixel lies


@dataclass(frozen=True)
class Preprocessor:
    categories: tuple[int, ...]  # for each column, its one-hot width, or 0 for a number
    images: tuple[ImageLayout, ...]
    stack: int

    @cached_property
    def _others(self) -> Array:
        other = np.ones(len(self.categories), bool)
        for image in self.images:
            other[image.columns] = False
        return np.flatnonzero(other)

    @cached_property
    def _other_categories(self) -> tuple[int, ...]:
        return tuple(self.categories[column] for column in self._others)

    @cached_property
    def shapes(self) -> InputShapes:
        images = tuple((p.height, p.width, self.stack * p.lead * p.trail) for p in self.images)
        return InputShapes(images, self.stack * input_width(self._other_categories))

    @property
    def carry_size(self) -> int:
        return (self.stack - 1) * len(self.categories)

    @property
    def frame_bytes(self) -> int:
        return frame_bytes(len(self.categories), self.images)

    def _parts(self, rows: Array) -> list[Array]:
        if not self.images:
            return [rows]
        others = [rows[..., self._others]] if len(self._others) else []
        return [rows[..., image.columns] for image in self.images] + others

    def split(self, rows: Array) -> Frames:
        parts = self._parts(rows)
        for index, image in enumerate(self.images):
            parts[index] = parts[index].astype(np.uint8 if image.top else np.float32)
        return tuple(parts)

    def push(self, earlier: Array, row: Array, is_first: Array) -> tuple[Frames, Array]:
        """The stack that ends in `row`, and what to keep of it. An episode's first row fills it."""
        earlier = earlier.reshape(row.shape[0], self.stack - 1, row.shape[1])
        earlier = jnp.where(is_first[:, None, None], row[:, None], earlier)
        rows = jnp.concatenate([earlier, row[:, None]], 1) if self.stack > 1 else row[:, None]
        kept = rows[:, 1:].reshape(row.shape[0], (self.stack - 1) * row.shape[1])
        return tuple(self._parts(rows)), kept

    def as_frames(self, observation: Array | Frames) -> Frames:
        """A plain row is taken as the start of an episode."""
        if isinstance(observation, tuple):
            return observation
        return tuple(self._parts(jnp.repeat(observation[..., None, :], self.stack, -2)))

    def encode(self, parameters: Parameters, frames: Frames) -> Inputs:
        """With all the leading axes as one."""
        centres, spreads = self._parts(parameters["centre"]), self._parts(parameters["spread"])
        scaled = [(x - c) / s for x, c, s in zip(frames, centres, spreads, strict=True)]
        images = []
        for x, p, shape in zip(scaled, self.images, self.shapes.images, strict=False):
            planes = x.reshape(-1, self.stack * p.lead, p.height, p.width, p.trail)
            images.append(jnp.moveaxis(planes, 1, 3).reshape(-1, *shape))
        if not self.shapes.vector:
            return Inputs(tuple(images), None)
        vector = one_hot(self._other_categories, frames[-1], scaled[-1])
        return Inputs(tuple(images), vector.reshape(-1, self.shapes.vector))

    def unscaled_spread(self) -> Array:
        """Where nothing is fitted to the data, bytes still come to between 0 and 1."""
        spread = np.ones(len(self.categories), np.float32)
        for image in self.images:
            spread[image.columns] = image.top or 1
        return spread

    def even_spread(self, spread: Array, reach: Array) -> Array:
        """One spread for a whole image, since a filter must mean the same everywhere."""
        for image in self.images:
            furthest = reach[image.columns].max() / IMAGE_REACH
            spread = spread.at[image.columns].set(jnp.where(furthest > 0, furthest, 1.0))
        return spread
