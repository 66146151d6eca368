"""Observations of any space as one row of numbers, and back."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qwell.envs.spaces import Space, describe, rebuild
from qwell.errors import InputError
from qwell.types import Array

MASK_KEY = "action_mask"
LARGEST_NUMBER = 1e18  # float32 must hold its square


class Field(NamedTuple):
    path: tuple[Any, ...]
    space: Any
    columns: slice

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)


def _leaves(space: Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _leaves(part, (*path, key))
    elif path != (MASK_KEY,):
        yield path, space


def _limits(space: Any) -> Array:
    """[4, size]: each value's lowest, highest, whether it is whole, and whether a category."""
    if isinstance(space, spaces.Box):
        limits: tuple[Any, ...] = (space.low, space.high, np.dtype(space.dtype).kind != "f", False)
    elif isinstance(space, spaces.MultiBinary):
        limits = (np.zeros(space.shape), 1, True, False)
    else:
        size = space.n if isinstance(space, spaces.Discrete) else space.nvec
        limits = (space.start, np.asarray(space.start, float) + size - 1, True, True)
    return np.array(np.broadcast_arrays(*limits), float).reshape(4, -1)


class Observations:
    """The layout of a row: fields in order, Dict keys sorted, and categories counted from zero.

    A Dict's top-level `action_mask` is a mask, and no part of the row.
    """

    def __init__(self, space: Any) -> None:
        self.described = describe(space)
        self.space = rebuild(self.described)
        self.has_mask = isinstance(self.space, spaces.Dict) and MASK_KEY in self.space.spaces
        self.fields: list[Field] = []
        self.width = 0
        for path, leaf in _leaves(self.space):
            size = math.prod(leaf.shape or ())
            self.fields.append(Field(path, leaf, slice(self.width, self.width + size)))
            self.width += size
        if not self.width:
            raise InputError(f"The observation space {space} holds nothing to learn from.")
        low, high, whole, category = np.hstack([_limits(field.space) for field in self.fields])
        self.start = np.where(category > 0, low, 0)
        self.low, self.high, self.whole = low - self.start, high - self.start, whole > 0
        self.categories = tuple(np.where(category > 0, self.high + 1, 0).astype(int).tolist())
        self._shifted = bool(self.start.any())
        self._bounded = category > 0
        self._any_whole = bool(self.whole.any())
        # Most environments give one flat array or one index, which need no walk over fields.
        is_flat = isinstance(self.space, spaces.Box) and len(self.space.shape) == 1
        self.flat_shape = self.space.shape if is_flat else None
        self.is_index = isinstance(self.space, spaces.Discrete) and not self._shifted
        self.function: Any = None  # see `Featured`
        self._shapes = [(field.path, field.space.shape, field.columns) for field in self.fields]

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """How many values each column can take, if they are all whole numbers."""
        return tuple(map(int, self.high - self.low + 1)) if self.whole.all() else None

    def require_bounds(self) -> None:
        """Refuse whole numbers outside their Box from now on: a table has no place for them."""
        self._bounded = self.whole

    def write(self, observation: Any, row: Array) -> None:
        """Copy an observation into the start of `row`, or a batch of them into as many rows."""
        batch = row.shape[:-1]
        flat = (*batch, -1)
        for path, shape, columns in self._shapes:
            value = observation
            try:
                for key in path:
                    value = value[key]
                value = np.asarray(value)
                # Axes of length one aside, nothing may broadcast: that would hide a wrong shape.
                if value.shape != batch + shape and _dense(value.shape) != _dense(batch + shape):
                    raise ValueError
                row[..., columns] = value.reshape(flat)
            except (LookupError, TypeError, ValueError):
                raise self._misfit(path, observation, batch) from None
        if self._shifted:
            row[..., : self.width] -= self.start

    def _misfit(self, path: tuple[Any, ...], value: Any, batch: tuple[int, ...]) -> InputError:
        field = next(field for field in self.fields if field.path == path)
        try:
            for key in path:
                value = value[key]
            found = f"has shape {np.asarray(value, float).shape}"
        except LookupError:
            found = "is missing"
        except (TypeError, ValueError):
            found = f"is {value!r:.80}"
        return InputError(
            f"{field.name} {found}, but its space declares numbers of shape "
            f"{batch + field.space.shape}. Make the observation and observation_space agree."
        )

    def fault(self, rows: Array) -> tuple[int, str] | None:
        """The first of [n, width] rows that its space does not allow, and what is wrong."""
        bad = ~(np.abs(rows) < LARGEST_NUMBER)
        if self._any_whole:
            bad |= self.whole & (rows != np.floor(rows))
            bad |= self._bounded & ((rows < self.low) | (rows > self.high))
        if not bad.any():
            return None
        index, column = np.argwhere(bad)[0]
        field = next(field for field in self.fields if column < field.columns.stop)
        place = np.unravel_index(column - field.columns.start, field.space.shape or (1,))
        name = field.name + (str([int(i) for i in place]) if field.space.shape else "")
        value = rows[index, column] + self.start[column]
        if not abs(value) < LARGEST_NUMBER:
            return index, f"{name} is {value:g}. Every value must be finite, and under 1e18."
        return index, f"{name} is {value:g}, which its space, {field.space}, does not hold."

    def restore(self, row: Array, mask: Array | None = None) -> Any:
        """The observation as the environment would give it."""
        values = iter(row[field.columns] + self.start[field.columns] for field in self.fields)

        def build(space: Any, path: tuple[Any, ...]) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: build(part, (*path, key)) for key, part in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(build(part, (*path, key)) for key, part in enumerate(space))
            if path == (MASK_KEY,):
                return np.asarray(np.ones(space.shape) if mask is None else mask, space.dtype)
            value = next(values).astype(space.dtype).reshape(space.shape)
            return int(value) if isinstance(space, spaces.Discrete) else value

        return build(self.space, ())


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
