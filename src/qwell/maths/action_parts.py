"""Actions that are chosen in several parts, each with its own values (a factored action).

Values and masks have one axis, on which the parts' levels lie end to end. An action is a level for
each part. With a single part, it is a plain index and has no axis of its own.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qwell.maths import policies
from qwell.types import Array

UNIFORM_BITS = 24  # that a float32 in [0, 1) holds


class Block(NamedTuple):
    """Neighbouring parts that are alike, and so can be worked on together."""

    parts: slice
    columns: slice
    length: int  # how many parts
    size: int
    is_ordered: bool

    def of(self, flat: Array) -> Array:
        """From [..., all levels] to [..., part, level]."""
        return flat[..., self.columns].reshape(*flat.shape[:-1], -1, self.size)


def _joined(blocks: list[Array]) -> Array:
    return (
        blocks[0] if len(blocks) == 1 else blocks[0].__array_namespace__().concat(blocks, axis=-1)
    )


def end_to_end(blocks: list[Array]) -> Array:
    """The reverse of `Block.of`."""
    return _joined(
        [each.reshape(*each.shape[:-2], each.shape[-2] * each.shape[-1]) for each in blocks]
    )


@dataclass(frozen=True)
class ActionParts:
    """All its methods work in NumPy and in JAX."""

    sizes: tuple[int, ...]
    ordered: tuple[bool, ...] = ()  # for each part, whether its levels are those of a quantity

    @property
    def count(self) -> int:
        """Of values, and of a mask's flags."""
        return sum(self.sizes)

    @property
    def is_factored(self) -> bool:
        return len(self.sizes) > 1

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one action."""
        return (len(self.sizes),) if self.is_factored else ()

    @cached_property
    def blocks(self) -> list[Block]:
        blocks, part, column = [], 0, 0
        kinds = itertools.zip_longest(self.sizes, self.ordered, fillvalue=False)
        for (size, is_ordered), alike in itertools.groupby(kinds):
            count = len(list(alike))
            columns = slice(column, column + count * size)
            blocks.append(Block(slice(part, part + count), columns, count, size, is_ordered))
            part, column = part + count, columns.stop
        return blocks

    def by_part(self, reduce: Callable[..., Array], *flat: Array) -> Array:
        """[..., part], from a function that takes away the axis of a part's levels."""
        return _joined([reduce(*map(block.of, flat)) for block in self.blocks])

    def within_parts(self, function: Callable[..., Array], *flat: Array) -> Array:
        """[..., count], from a function that keeps the axis of a part's levels."""
        if not self.is_factored:
            return function(*flat)
        return end_to_end([function(*map(block.of, flat)) for block in self.blocks])

    def best(self, values: Array) -> Array:
        return (
            self.by_part(lambda x: x.argmax(-1), values) if self.is_factored else values.argmax(-1)
        )

    def one_hot(self, action: Array) -> Array:
        """A flag for each level that the action has."""
        if not self.is_factored:
            return action[..., None] == np.arange(self.count, dtype=action.dtype)
        return end_to_end(
            [
                action[..., each.parts, None] == np.arange(each.size, dtype=action.dtype)
                for each in self.blocks
            ]
        )

    def allows(self, mask: Array) -> Array:
        """Whether every part has a legal level."""
        return self.by_part(lambda x: x.any(-1), mask).all(-1) if self.is_factored else mask.any(-1)

    def are_equal(self, one: Array, other: Array) -> Array:
        return (one == other).all(-1) if self.is_factored else one == other

    def any_of(self, candidates: Array, uniform: Array) -> Array:
        """An action of marked levels, each as likely, from one random number."""
        if not self.is_factored:
            return policies.any_of(candidates, uniform)
        return self.any_of_each(candidates, more_uniforms(uniform, len(self.sizes)))

    def any_of_each(self, candidates: Array, uniforms: Array) -> Array:
        """The same, from a random number for each part."""
        return _joined(
            [policies.any_of(x.of(candidates), uniforms[..., x.parts]) for x in self.blocks]
        )


def more_uniforms(uniform: Array, count: int) -> Array:
    """[..., count] random numbers that one number decides, so that holding it holds them all."""
    factors = np.random.default_rng(0).integers(
        2**32, size=(3, count), dtype=np.uint32
    ) | np.uint32(1)
    bits = (uniform[..., None] * np.float32(2**UNIFORM_BITS)).astype(np.uint32) + factors[0]
    for factor in factors[1:]:
        bits = bits * factor
        bits = bits ^ (bits >> np.uint32(15))
    return (bits >> np.uint32(32 - UNIFORM_BITS)).astype(np.float32) * np.float32(2**-UNIFORM_BITS)
