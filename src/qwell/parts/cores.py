"""Recurrent cores: what carries a memory from one step of an episode to the next."""

from __future__ import annotations

import abc
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qwell.errors import InputError
from qwell.maths.products import product
from qwell.parts.declaring import require_same_shapes
from qwell.parts.layers import Linear

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Bool, Float, PyTree

LONGEST_MEMORY = 100  # steps that the slowest unit starts out remembering for


class Core(eqx.Module):
    """Its state is one or more vectors of `size`, zero as an episode starts. It outputs the first.

    `projection` is applied to the inputs of all steps at once, and `step` gets the result.
    """

    size: int = 64
    projection: Linear | None = None

    @property
    def state_vectors(self) -> int:
        return 1

    @abc.abstractmethod
    def build(self, inputs: int, rng: np.random.Generator) -> Self:
        """A copy with weights, `projection` among them."""

    @abc.abstractmethod
    def step(
        self, projected: Float[Array, "batch width"], state: tuple[Float[Array, "batch size"], ...]
    ) -> tuple[Float[Array, "batch size"], ...]: ...

    def __call__(
        self,
        inputs: Float[Array, "time*batch inputs"],
        state: Float[Array, "batch state"],
        is_first: Bool[Array, "time batch"],
    ) -> tuple[Float[Array, "time batch size"], ...]:
        """The state's vectors after each step."""
        projected = inputs if self.projection is None else self.projection(inputs)
        projected = projected.reshape(*is_first.shape, -1)

        def advance(state: PyTree, row: tuple[Array, Array]) -> PyTree:
            projected, is_first = row
            # A product with zero would carry a NaN into the next episode.
            state = tuple(jnp.where(is_first[:, None], 0, vector) for vector in state)
            stepped = self.step(projected, state)
            if not isinstance(stepped, tuple):
                raise InputError(f"{type(self).__name__}.step must return a tuple, such as (h,).")
            require_same_shapes(self, "a state", stepped, state)
            return stepped, stepped

        vectors = tuple(jnp.split(state, self.state_vectors, -1))
        if len(is_first) == 1:  # ONNX export has no loops
            return tuple(x[None] for x in advance(vectors, (projected[0], is_first[0]))[0])
        return jax.lax.scan(advance, vectors, (projected, is_first))[1]


class LSTM(Core):
    """Its units start with a spread of time scales (Tallec and Ollivier 2018)."""

    recurrent_weight: Float[ArrayLike, "size 4*size"] | None = None

    @property
    def state_vectors(self) -> int:
        return 2

    def build(self, inputs: int, rng: np.random.Generator) -> Self:
        size = self.size
        drawn = Linear.random(inputs, 4 * size, rng)
        forget = rng.uniform(0, math.log(LONGEST_MEMORY), size)
        bias = np.concatenate([-forget / 2, forget, np.asarray(drawn.bias)[2 * size :]])
        recurrent = rng.uniform(-(size**-0.5), size**-0.5, (size, 4 * size))
        return replace(self, projection=Linear(drawn.weight, bias), recurrent_weight=recurrent)

    def step(
        self, projected: Float[Array, "batch width"], state: tuple[Float[Array, "batch size"], ...]
    ) -> tuple[Float[Array, "batch size"], ...]:
        hidden, cell = state
        gates = projected + product(hidden, self.recurrent_weight)
        write, forget, candidate, output = jnp.split(gates, 4, -1)
        cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(write) * jnp.tanh(candidate)
        return jax.nn.sigmoid(output) * jnp.tanh(cell), cell
