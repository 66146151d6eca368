"""A module's weights as one flat vector.

One vector makes the optimiser, the target update and every call from Python a single operation.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qwell.types import Array

LONG_VECTOR = 8000


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _split_long(flat: Array, sizes: tuple[int, ...]) -> Sequence[Array]:
    return jax.lax.split(flat, sizes)


def _join_gradients(sizes: tuple[int, ...], _: None, gradients: Sequence[Array]) -> tuple[Array]:
    # XLA would fuse a bias's sum into the concatenation, and redo it for every element. It would
    # also fuse the concatenation into the optimiser, which then tests every element's place.
    barrier = jax.lax.optimization_barrier
    return (barrier(jnp.concatenate(barrier(list(gradients)))),)


_split_long.defvjp(lambda flat, sizes: (jax.lax.split(flat, sizes), None), _join_gradients)


class _ShapesOnly(np.random.Generator):
    """Draws arrays that take no memory, so that a network too large to make can be refused."""

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low if size is None else np.broadcast_to(0.0, size)


def arrays_of(module: object) -> list[Array]:
    return list(filter(eqx.is_inexact_array, jax.tree.leaves(module)))


class Flattening[Module]:
    """Between the modules that `build(rng)` makes and vectors of their floating-point arrays."""

    def __init__(self, build: Callable[[np.random.Generator], Module]) -> None:
        self._build = build
        self.template = build(_ShapesOnly(np.random.PCG64(0)))
        self._leaves, self._structure = jax.tree.flatten(self.template)
        self.template_arrays = arrays_of(self._leaves)
        self._sizes = tuple(math.prod(array.shape) for array in self.template_arrays)
        self.size = sum(self._sizes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Equinox's tree structures hold a sentinel, which loses its identity in a pickle."""
        vars(self).update(state)
        self._structure = jax.tree.structure(self.template)

    def random(self, rng: np.random.Generator) -> Array:
        arrays = arrays_of(self._build(rng))
        return np.concatenate([np.ravel(array) for array in arrays], dtype=np.float32)

    def arrays(self, flat: Array) -> list[Array]:
        split = _split_long if self.size > LONG_VECTOR else jax.lax.split
        pairs = zip(split(flat, self._sizes), self.template_arrays, strict=True)
        return [part.reshape(array.shape) for part, array in pairs]

    def module(self, flat: Array) -> Module:
        arrays = iter(self.arrays(flat))
        leaves = [next(arrays) if eqx.is_inexact_array(leaf) else leaf for leaf in self._leaves]
        return jax.tree.unflatten(self._structure, leaves)

    def span(self, node: object) -> slice:
        """Where a part of `template` lies in the vector."""
        arrays = arrays_of(node)
        first = next(
            index for index, array in enumerate(self.template_arrays) if array is arrays[0]
        )
        return slice(sum(self._sizes[:first]), sum(self._sizes[: first + len(arrays)]))
