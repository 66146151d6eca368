"""The built-in network: a perceptron whose parameters are one flat vector.

One vector makes the optimiser, the target update and every call from Python a single operation.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.types import Array

NOISE_START = 0.5  # σ₀ of Fortunato et al. 2018
LONG_VECTOR = 8000


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _split_long(flat: Array, sizes: tuple[int, ...]) -> Sequence[Array]:
    return jax.lax.split(flat, sizes)


def _join_slopes(sizes: tuple[int, ...], _: None, slopes: Sequence[Array]) -> tuple[Array]:
    # JAX 0.10 would fuse a bias's sum into a concatenation, and redo it for every element.
    # Without the barrier, the first write becomes a pad, which tests every element's place.
    joined = jax.lax.optimization_barrier(jnp.zeros(sum(sizes), slopes[0].dtype))
    for start, slope in zip(itertools.accumulate(sizes, initial=0), slopes, strict=False):
        joined = jax.lax.dynamic_update_slice(joined, slope, [start])
    return (joined,)


_split_long.defvjp(lambda flat, sizes: (jax.lax.split(flat, sizes), None), _join_slopes)


def unflatten(flat: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    split = _split_long if len(flat) > LONG_VECTOR else jax.lax.split
    parts = split(flat, tuple(map(math.prod, shapes)))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def draw_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """The factors sign(x) √|x| of factorised Gaussian noise."""
    normal = rng.standard_normal(shape, np.float32)
    return np.copysign(np.sqrt(np.abs(normal)), normal)


@jax.custom_vjp
def product(x: Array, matrix: Array) -> Array:
    return x @ matrix


def _slopes(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    # On a CPU, JAX 0.10 multiplies by a transposed left side more slowly than it transposes one.
    x, matrix = saved
    return slope @ matrix.T, jax.lax.optimization_barrier(x.T) @ slope


product.defvjp(lambda x, matrix: (x @ matrix, (x, matrix)), _slopes)


def draw_layer(rng: np.random.Generator, fan_in: int, fan_out: int) -> Array:
    """A matrix and then its bias."""
    return rng.uniform(-(fan_in**-0.5), fan_in**-0.5, (fan_in + 1) * fan_out)


def activate(x: Array, layer_norm: bool) -> Array:
    if layer_norm:
        x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    return jax.nn.relu(x)


@dataclass(frozen=True)
class Mlp:
    inputs: int
    hidden: tuple[int, ...]
    actions: int
    atoms: int
    dueling: bool
    layer_norm: bool
    noisy: bool

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The fan-in and fan-out of each. A dueling head's state value is one more action."""
        outputs = (self.actions + self.dueling) * self.atoms
        return list(itertools.pairwise((self.inputs, *self.hidden, outputs)))

    @property
    def noise_size(self) -> int:
        return sum(map(sum, self.layers)) if self.noisy else 0

    def initial_weights(self, rng: np.random.Generator) -> Array:
        """Every layer's matrix and bias, and then, if noisy, their σ in the same order."""
        means, sigmas = [], []
        for fan_in, fan_out in self.layers:
            means.append(draw_layer(rng, fan_in, fan_out))
            sigmas.append(np.full(len(means[-1]), NOISE_START * fan_in**-0.5))
        return np.concatenate(means + sigmas if self.noisy else means, dtype=np.float32)

    def mean_sigma(self, weights: Array) -> float:
        """Of weights that end in this network's."""
        return float(np.abs(weights[-sum(map(math.prod, self.shapes)) // 2 :]).mean())

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        shapes: list[tuple[int, ...]] = [x for size in self.layers for x in (size, size[1:])]
        return shapes * (1 + self.noisy)

    @property
    def output_weights(self) -> list[slice]:
        """Where the last layer is among the weights, and then its σ."""
        sizes = [(fan_in + 1) * fan_out for fan_in, fan_out in self.layers]
        ends = [sum(sizes) * (copy + 1) for copy in range(1 + self.noisy)]
        return [slice(end - sizes[-1], end) for end in ends]

    def tree(self, weights: Array) -> Any:
        return unflatten(weights, self.shapes)

    def __call__(self, weights: Array, inputs: Array, noise: Array | None = None) -> Array:
        """[batch, inputs] to [batch, actions, atoms]. `noise` is for the batch, or for each row."""
        return self.features_and_outputs(weights, inputs, noise)[1]

    def features_and_outputs(
        self, weights: Array, inputs: Array, noise: Array | None = None
    ) -> tuple[Array, Array]:
        """What the last layer takes, and what the network gives."""
        parts, depth = self.tree(weights), len(self.layers)
        if noise is not None:
            sizes = [size for layer in self.layers for size in layer]
            factors = jax.lax.split(noise, sizes, noise.ndim - 1)
        x = inputs
        for first in range(0, 2 * depth, 2):
            matrix, bias = parts[first : first + 2]
            if noise is not None:
                sigma, bias_sigma = parts[2 * depth + first : 2 * depth + first + 2]
                before, after = factors[first : first + 2]
                bias += bias_sigma * after
                if noise.ndim == 1:  # one noisy matrix serves the whole batch
                    matrix += sigma * jnp.outer(before, after)
                else:
                    bias += (x * before) @ sigma * after
            features, x = x, product(x, matrix) + bias
            x = x if first == 2 * depth - 2 else activate(x, self.layer_norm)
        x = x.reshape(-1, self.actions + self.dueling, self.atoms)
        if self.dueling:
            advantage = x[:, 1:]
            x = x[:, :1] + advantage - advantage.mean(1, keepdims=True)
        return features, x
