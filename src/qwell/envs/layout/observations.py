"""Observations of any space as one row of numbers, and back."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qwell.envs.layout.pictures import Shrink, picture_of, wants_convolutions
from qwell.envs.layout.spaces import Space, describe, rebuild
from qwell.errors import InputError
from qwell.maths.planning import state_numbers
from qwell.types import Array

MASK_KEY = "action_mask"
LARGEST_NUMBER = 1e18  # float32 must hold its square
BYTES = (np.dtype(np.uint8), np.dtype(bool))


class Field(NamedTuple):
    path: tuple[Any, ...]
    space: Any
    columns: slice
    shrink: Shrink | None = None

    @property
    def held(self) -> Any:
        """The space of what the row holds."""
        return self.shrink.space if self.shrink else self.space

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

    def __init__(self, space: Any, picture_size: int | None = None) -> None:
        self.described = describe(space)
        self.space = rebuild(self.described)
        self.has_mask = isinstance(self.space, spaces.Dict) and MASK_KEY in self.space.spaces
        self.fields: list[Field] = []
        self.width = 0
        for path, leaf in _leaves(self.space):
            shrink = Shrink.of(leaf, picture_size)
            size = math.prod((shrink.space if shrink else leaf).shape or ())
            self.fields.append(Field(path, leaf, slice(self.width, self.width + size), shrink))
            self.width += size
        self.whole_width = sum(
            math.prod(field.space.shape or ()) for field in self.fields
        )  # unshrunk
        if not self.width:
            raise InputError(f"The observation space {space} holds nothing to learn from.")
        low, high, whole, category = np.hstack([_limits(field.held) for field in self.fields])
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
        visual = [field for field in self.fields if wants_convolutions(field.space)]
        self.is_visual, self.picture_size = bool(visual), picture_size if visual else None
        # Failing real pictures, whatever could be convolved if the user asks.
        found = (picture_of(field.held, field.columns.start) for field in visual or self.fields)
        self.pictures = tuple(picture for picture in found if picture)
        # Large pictures of bytes are checked as they come, where their type usually settles it.
        byte_fields = [_is_large_bytes(field.space) for field in self.fields]
        self._checked: Any = slice(None)
        if any(byte_fields):
            sizes = [field.columns.stop - field.columns.start for field in self.fields]
            self._checked = np.flatnonzero(~np.repeat(byte_fields, sizes))
        self._shapes = [
            (field.path, field.space.shape, field.columns, field.shrink, is_bytes)
            for field, is_bytes in zip(self.fields, byte_fields, strict=True)
        ]

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """How many values each column can take, if they are all whole numbers."""
        return tuple(map(int, self.high - self.low + 1)) if self.whole.all() else None

    def states(self, rows: Array) -> Array:
        """Each row's place in a table of those sizes."""
        return state_numbers(rows, self.low, self.sizes or ())

    def require_bounds(self) -> None:
        """Refuse whole numbers outside their Box from now on: a table has no place for them."""
        self._bounded, self._checked = self.whole, slice(None)

    def write(self, observation: Any, row: Array) -> None:
        """Copy an observation into the start of `row`, or a batch of them into as many rows."""
        batch = row.shape[:-1]
        flat = (*batch, -1)
        for path, shape, columns, shrink, is_bytes in self._shapes:
            value = observation
            try:
                for key in path:
                    value = value[key]
                value = np.asarray(value)
                # Axes of length one aside, nothing may broadcast: that would hide a wrong shape.
                if value.shape != batch + shape and _dense(value.shape) != _dense(batch + shape):
                    raise ValueError
                small = shrink(value.reshape(math.prod(batch), -1)) if shrink else value
                row[..., columns] = small.reshape(flat)
            except (LookupError, TypeError, ValueError):
                raise self._misfit(path, observation, batch) from None
            if is_bytes and value.dtype not in BYTES:
                self._require_bytes(path, value)
        if self._shifted:
            row[..., : self.width] -= self.start

    def shrunk(self, rows: Array) -> Array:
        """From [n, every value of the observation] to [n, width], in NumPy or in JAX."""
        parts, column = [], 0
        for field in self.fields:
            part = rows[:, column : (column := column + math.prod(field.space.shape or ()))]
            parts.append(field.shrink(part) if field.shrink else part)
        return rows.__array_namespace__().concat(parts, axis=1)

    def _require_bytes(self, path: tuple[Any, ...], value: Array) -> None:
        if (bad := value != np.floor(value).clip(0, 255)).any():
            field = next(field for field in self.fields if field.path == path)
            raise InputError(
                f"{field.name} holds {value[bad][0]:g}, which its space, {field.space}, does not."
            )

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
        part, at = rows[:, self._checked], self._checked
        bad = ~(np.abs(part, dtype=float) < LARGEST_NUMBER)
        if self._any_whole:
            bad |= self.whole[at] & (part != np.floor(part))
            bad |= self._bounded[at] & ((part < self.low[at]) | (part > self.high[at]))
        if not bad.any():
            return None
        index, column = np.argwhere(bad)[0]
        column = np.arange(self.width)[at][column]
        field = next(field for field in self.fields if column < field.columns.stop)
        place = np.unravel_index(column - field.columns.start, field.held.shape or (1,))
        name = field.name + (str([int(i) for i in place]) if field.space.shape else "")
        value = rows[index, column] + self.start[column]
        if not abs(value) < LARGEST_NUMBER:
            return index, f"{name} is {value:g}. Every value must be finite, and under 1e18."
        return index, f"{name} is {value:g}, which its space, {field.space}, does not hold."

    def restore(self, row: Array, mask: Array | None = None) -> Any:
        """The observation as the environment would give it."""
        values = iter(
            field.shrink.enlarge(row[field.columns])
            if field.shrink
            else row[field.columns] + self.start[field.columns]
            for field in self.fields
        )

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


def _is_large_bytes(space: Any) -> bool:
    picture = picture_of(space)
    return bool(picture and picture.top and wants_convolutions(space))


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
