"""From observation rows to what a network takes in: stacked, standardised, and one-hot."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np

from qwell.types import Array, Parameters, Picture

# Each picture, in bytes where it can be, and then any other columns: all [..., stack, values].
Frames: TypeAlias = tuple[Array, ...]

PICTURE_REACH = 5.0  # spreads from the mean picture that the furthest pixel lies


def input_width(categories: tuple[int, ...]) -> int:
    return sum(max(size, 1) for size in categories)


def _one_hot(categories: tuple[int, ...], raw: Array, numbers: Array) -> Array:
    """The columns in their order, with each category spread over as many as it has levels."""
    if not any(categories):
        return numbers
    sizes = np.array(categories)
    column = np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1))
    level = np.concatenate([np.arange(max(size, 1)) for size in sizes])
    source = jnp.where(sizes > 0, raw, numbers)[..., column]
    return jnp.where(sizes[column] > 0, source == level, source)


@dataclass(frozen=True)
class Senses:
    categories: tuple[int, ...]  # for each column, its one-hot width, or 0 for a number
    pictures: tuple[Picture, ...]
    stack: int

    @cached_property
    def _others(self) -> Array:
        other = np.ones(len(self.categories), bool)
        for picture in self.pictures:
            other[picture.columns] = False
        return np.flatnonzero(other)

    @cached_property
    def _other_categories(self) -> tuple[int, ...]:
        return tuple(self.categories[column] for column in self._others)

    @property
    def numbers(self) -> int:
        return self.stack * input_width(self._other_categories)

    @property
    def picture_shapes(self) -> tuple[tuple[int, int, int], ...]:
        return tuple((p.height, p.width, self.stack * p.lead * p.trail) for p in self.pictures)

    def _parts(self, rows: Array) -> list[Array]:
        if not self.pictures:
            return [rows]
        others = [rows[..., self._others]] if len(self._others) else []
        return [rows[..., picture.columns] for picture in self.pictures] + others

    def split(self, rows: Array) -> Frames:
        parts = self._parts(rows)
        for index, picture in enumerate(self.pictures):
            parts[index] = parts[index].astype(np.uint8 if picture.top else np.float32)
        return tuple(parts)

    def push(self, earlier: Array, row: Array, begun: Array) -> tuple[Frames, Array]:
        """The stack that ends in `row`, and what to keep of it. An episode's first row fills it."""
        earlier = earlier.reshape(row.shape[0], self.stack - 1, row.shape[1])
        earlier = jnp.where(begun[:, None, None] > 0, earlier, row[:, None])
        rows = jnp.concatenate([earlier, row[:, None]], 1) if self.stack > 1 else row[:, None]
        kept = rows[:, 1:].reshape(row.shape[0], (self.stack - 1) * row.shape[1])
        return tuple(self._parts(rows)), kept

    def alone(self, rows: Array) -> Frames:
        """Each row as the start of an episode."""
        return tuple(self._parts(jnp.repeat(rows[..., None, :], self.stack, -2)))

    def encode(self, parameters: Parameters, frames: Frames) -> list[Array]:
        """Pictures as [n, height, width, channels], and then the other numbers as [n, values]."""
        scales = (self._parts(parameters[name]) for name in ("centre", "spread"))
        scaled = [(x - c) / s for x, c, s in zip(frames, *scales, strict=True)]
        for index, (p, shape) in enumerate(zip(self.pictures, self.picture_shapes, strict=True)):
            planes = scaled[index].reshape(-1, self.stack * p.lead, p.height, p.width, p.trail)
            scaled[index] = jnp.moveaxis(planes, 1, 3).reshape(-1, *shape)
        if self.numbers:
            numbers = _one_hot(self._other_categories, frames[-1], scaled[-1])
            scaled[-1] = numbers.reshape(-1, self.numbers)
        return scaled

    def unscaled_spread(self) -> Array:
        """Where nothing is fitted to the data, bytes still come to between 0 and 1."""
        spread = np.ones(len(self.categories), np.float32)
        for picture in self.pictures:
            spread[picture.columns] = picture.top or 1
        return spread

    def even_spread(self, spread: Array, reach: Array) -> Array:
        """One spread for a whole picture, since a filter must mean the same everywhere."""
        for picture in self.pictures:
            furthest = reach[picture.columns].max() / PICTURE_REACH
            spread = spread.at[picture.columns].set(jnp.where(furthest > 0, furthest, 1.0))
        return spread
