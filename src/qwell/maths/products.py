"""Matrix products and convolutions, arranged so that their gradients are quick on a CPU."""

import jax
import jax.numpy as jnp
import numpy as np

from qwell.types import Array

MANY_CHANNELS = 16


@jax.custom_vjp
def product(x: Array, matrix: Array) -> Array:
    return x @ matrix


def _product_gradients(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    # On a CPU, XLA multiplies by a transposed left side more slowly than it transposes one.
    x, matrix = saved
    return gradient @ matrix.T, jax.lax.optimization_barrier(x.T) @ gradient


product.defvjp(lambda x, matrix: (x @ matrix, (x, matrix)), _product_gradients)


def _space_to_depth(x: Array, stride: int) -> Array:
    """Each stride × stride block becomes one pixel, with all its values as channels."""
    height, width, channels = x.shape[1] // stride, x.shape[2] // stride, x.shape[3]
    x = x[:, : height * stride, : width * stride]
    x = x.reshape(-1, height, stride, width, stride, channels)
    if channels < MANY_CHANNELS:  # a stack of frames, in which a row's pixels lie side by side
        x = x.transpose(0, 1, 3, 5, 2, 4)
    else:  # without the barrier, XLA redoes the layer below for one value at a time
        x = jax.lax.optimization_barrier(x.transpose(0, 1, 3, 2, 4, 5))
    return x.reshape(-1, height, width, stride * stride * channels)


def convolve(x: Array, kernel: Array, size: int, stride: int) -> Array:
    """[n, height, width, channels] to the same, without padding. `stride` must divide `size`.

    Space-to-depth leaves a kernel of span × span and a stride of 1. Whichever is the narrower of
    its inputs and its outputs gets laid out span² times, and the kernel is stored to suit: as
    [span², depth, filters] for the first, and [depth, span², filters] for the second.
    """
    x = _space_to_depth(x, stride)
    span, filters = size // stride, kernel.shape[-1]
    _, height, width, depth = x.shape
    if jax.default_backend() != "cpu":
        order = "HWIO" if depth < filters else "IHWO"
        kernel = kernel.reshape([{"I": depth, "O": filters}.get(axis, span) for axis in order])
        axes = ("NHWC", order, "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=axes)
    # Inside a loop, XLA's own gradient is ten times slower on a CPU than these matrix products.
    rows, columns = height - span + 1, width - span + 1
    windows = [np.s_[:, i : i + rows, j : j + columns] for i in range(span) for j in range(span)]
    if depth == filters:  # stored for the second way, though the first is a little quicker
        kernel = kernel.reshape(depth, -1, filters).swapaxes(0, 1)
    if depth <= filters:
        patches = jnp.concatenate([x[window] for window in windows], -1)
        y = patches.reshape(-1, span * span * depth) @ kernel.reshape(-1, filters)
        return y.reshape(-1, rows, columns, filters)
    y = x.reshape(-1, depth) @ kernel.reshape(depth, -1)
    terms = jax.lax.split(y.reshape(-1, height, width, y.shape[-1]), [filters] * span**2, 3)
    return sum(term[window] for term, window in zip(terms, windows, strict=True))
