"""Convolutions that turn pictures into features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.models.mlp import activate, draw_layer, unflatten
from qwell.types import Array


class Layer(NamedTuple):
    filters: int
    kernel: int  # a multiple of the stride
    stride: int

    def side(self, before: int) -> int:
        return (before - self.kernel) // self.stride + 1


DESIGNS = {
    "small": (Layer(16, 6, 3), Layer(32, 4, 2)),
    "dqn-2013": (Layer(16, 8, 4), Layer(32, 4, 2)),
    "dqn-2015": (Layer(32, 8, 4), Layer(64, 4, 2), Layer(64, 3, 1)),
}
BOARD, HALVING = Layer(16, 3, 1), Layer(32, 4, 2)
LARGEST_BOARD = 12  # a side that is longer after the first layer is halved until it is not


def _stages(shape: tuple[int, int, int], layers: Sequence[Layer]) -> list[tuple[int, int, int]]:
    shapes = [shape]
    for layer in layers:
        shapes.append((layer.side(shapes[-1][0]), layer.side(shapes[-1][1]), layer.filters))
    return shapes


def layers_for(design: str, side: int) -> tuple[Layer, ...]:
    """A picture too small for the design is treated as a board."""
    if design == "none":
        return ()
    layers = DESIGNS.get(design, ())
    if layers and min(_stages((side, side, 1), layers)[-1][:2]) >= 1:
        return layers
    layers, side = (BOARD,), BOARD.side(side)
    while side > LARGEST_BOARD:
        layers, side = (*layers, HALVING), HALVING.side(side)
    return layers


def _fold(x: Array, stride: int) -> Array:
    """Each stride × stride block becomes one place, with all its values as channels."""
    height, width, channels = x.shape[1] // stride, x.shape[2] // stride, x.shape[3]
    x = x[:, : height * stride, : width * stride].reshape(
        -1, height, stride, width, stride, channels
    )
    # A few channels are a stack of frames, in which it is a row's pixels that lie side by side.
    order = (0, 1, 3, 5, 2, 4) if channels < BOARD.filters else (0, 1, 3, 2, 4, 5)
    return x.transpose(order).reshape(-1, height, width, stride * stride * channels)


def convolve(x: Array, kernel: Array, layer: Layer) -> Array:
    """[n, height, width, channels] to the same, without padding.

    Folding leaves a kernel of span × span and a stride of 1. Whichever is the narrower of its
    inputs and its outputs gets laid out span² times, and the kernel is stored to suit: as
    [span², depth, filters] for the first, and [depth, span², filters] for the second.
    """
    x, span, filters = _fold(x, layer.stride), layer.kernel // layer.stride, layer.filters
    _, height, width, depth = x.shape
    if jax.default_backend() != "cpu":
        order = "HWIO" if depth < filters else "IHWO"
        kernel = kernel.reshape([{"I": depth, "O": filters}.get(axis, span) for axis in order])
        return jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "VALID", None, None, ("NHWC", order, "NHWC")
        )
    # Inside a loop, XLA's own gradient is ten times slower on a CPU than these matrix products.
    rows, columns = height - span + 1, width - span + 1
    windows = [np.s_[:, i : i + rows, j : j + columns] for i in range(span) for j in range(span)]
    if depth < filters:
        patches = jnp.concatenate([x[window] for window in windows], -1)
        y = patches.reshape(-1, span * span * depth) @ kernel.reshape(-1, filters)
        return y.reshape(-1, rows, columns, filters)
    y = x.reshape(-1, depth) @ kernel.reshape(depth, -1)
    terms = jax.lax.split(y.reshape(-1, height, width, y.shape[-1]), [filters] * span**2, 3)
    return sum(term[window] for term, window in zip(terms, windows, strict=True))


@dataclass(frozen=True)
class Convolutions:
    """From pictures and then plain numbers to one vector. With no layers, it only joins them."""

    pictures: tuple[tuple[int, int, int], ...]  # height, width, channels
    numbers: int
    design: str
    layer_norm: bool

    @cached_property
    def _layers(self) -> list[tuple[Layer, ...]]:
        return [layers_for(self.design, min(shape[:2])) for shape in self.pictures]

    @cached_property
    def stages(self) -> list[list[tuple[int, int, int]]]:
        """Each picture's shape, before and after each of its layers."""
        return [
            _stages(shape, layers)
            for shape, layers in zip(self.pictures, self._layers, strict=True)
        ]

    @cached_property
    def _kernels(self) -> list[tuple[int, ...]]:
        return [
            (layer.kernel**2 * shape[2], layer.filters)
            for layers, shapes in zip(self._layers, self.stages, strict=True)
            for layer, shape in zip(layers, shapes, strict=False)
        ]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [shape for kernel in self._kernels for shape in (kernel, kernel[-1:])]

    @property
    def outputs(self) -> int:
        return self.numbers + sum(math.prod(shapes[-1]) for shapes in self.stages)

    def initial_weights(self, rng: np.random.Generator) -> Array:
        drawn = [draw_layer(rng, *kernel) for kernel in self._kernels]
        return np.concatenate([[], *drawn], dtype=np.float32)

    def __call__(self, weights: Array, inputs: Sequence[Array]) -> Array:
        parts, features = iter(unflatten(weights, self.shapes) if self.shapes else ()), []
        for x, layers, shapes in zip(inputs, self._layers, self.stages, strict=False):
            for layer in layers:
                x = activate(convolve(x, next(parts), layer) + next(parts), self.layer_norm)
            features.append(x.reshape(-1, math.prod(shapes[-1])))
        numbers = list(inputs[len(features) :])
        if numbers and self.shapes:  # or a few would go unheard among a picture's many features
            numbers[0] *= max(self.outputs / self.numbers / 8, 1) ** 0.5
        return jnp.concatenate([*features, *numbers], -1)
