"""The layers that networks are made of. Each takes a whole batch."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qwell.maths.products import convolve, product

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float


class Linear(eqx.Module):
    """x W + b. It starts from NumPy's random numbers, since JAX's would need compiling."""

    weight: Float[ArrayLike, "inputs outputs"]
    bias: Float[ArrayLike, " outputs"]

    @staticmethod
    def random(inputs: int, outputs: int, rng: np.random.Generator) -> Linear:
        bound = inputs**-0.5
        weight = rng.uniform(-bound, bound, (inputs, outputs))
        return Linear(weight, rng.uniform(-bound, bound, outputs))

    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch outputs"]:
        return product(x, self.weight) + self.bias


class NoisyLinear(eqx.Module):
    """W = μ + σ ⊙ (ε_in ε_outᵀ), with one noise for the batch or one for each of its rows."""

    mean: Linear
    sigma: Linear
    input_noise: Float[Array, "*batch inputs"]
    output_noise: Float[Array, "*batch outputs"]

    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch outputs"]:
        bias = self.mean.bias + self.sigma.bias * self.output_noise
        if self.input_noise.ndim == 1:
            noise = jnp.outer(self.input_noise, self.output_noise)
            return product(x, self.mean.weight + self.sigma.weight * noise) + bias
        bias += (x * self.input_noise) @ self.sigma.weight * self.output_noise
        return product(x, self.mean.weight) + bias


class Convolution(eqx.Module):
    """Without padding. `maths.products.convolve` says how the kernel is laid out."""

    kernel: Float[ArrayLike, "patch filters"]
    bias: Float[ArrayLike, " filters"]
    size: int
    stride: int

    def __call__(self, x: Float[Array, "batch h w c"]) -> Float[Array, "batch h2 w2 filters"]:
        return convolve(x, self.kernel, self.size, self.stride) + self.bias


def one_hot(categories: tuple[int, ...], raw: Array, numbers: Array) -> Array:
    """The columns in their order, with each category spread over as many as it has levels."""
    if not any(categories):
        return numbers
    sizes = np.array(categories)
    column = np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1))
    level = np.concatenate([np.arange(max(size, 1)) for size in sizes])
    xp = raw.__array_namespace__()
    source = xp.where(sizes > 0, raw, numbers)[..., column]
    return xp.where(sizes[column] > 0, source == level, source)


def activate(x: Array, layer_norm: bool) -> Array:
    """A ReLU, after RMS normalisation if `layer_norm`."""
    if layer_norm:
        x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    return jax.nn.relu(x)


def linear_layers(widths: Sequence[int], rng: np.random.Generator) -> tuple[Linear, ...]:
    return tuple(Linear.random(*sizes, rng) for sizes in itertools.pairwise(widths))


def through_hidden(layers: Sequence[Linear], x: Array, layer_norm: bool) -> Array:
    for layer in layers:
        x = activate(layer(x), layer_norm)
    return x
