"""Fitted trees and nearest neighbours as plain arrays, so that they are saved without pickle."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp

from qwell.types import Array, Parameters

FAR = 1e15


@dataclass(frozen=True)
class ForestQ:
    """Parameters: `roots` [action, tree], and each node's `column`, `threshold`, two `children`
    and `value`. A leaf is its own child.
    """

    tag: ClassVar[str] = "forest"

    depth: int

    def __call__(self, parameters: Parameters, observation: Array, noise: None = None) -> Array:
        column, threshold, children, value = (
            jnp.asarray(parameters[name]) for name in ("column", "threshold", "children", "value")
        )
        actions, trees = parameters["roots"].shape
        node = jnp.zeros_like(observation[:, :1], jnp.int32) + parameters["roots"].reshape(1, -1)
        for _ in range(self.depth):
            right = jnp.take_along_axis(observation, column[node], 1) > threshold[node]
            node = children.reshape(-1)[2 * node + right]
        return value[node].reshape(-1, actions, trees).mean(-1)


@dataclass(frozen=True)
class NeighboursQ:
    """Parameters: the inputs' `centre` and `spread`, and for each action its `points` and their
    `value`, padded with points too far away to be chosen.
    """

    tag: ClassVar[str] = "neighbours"

    neighbours: int

    def __call__(self, parameters: Parameters, observation: Array, noise: None = None) -> Array:
        scaled = (observation - parameters["centre"]) / parameters["spread"]
        distance = ((scaled[:, None, None, :] - parameters["points"]) ** 2).sum(-1)
        near = jnp.zeros(distance.shape, bool)
        for _ in range(self.neighbours):  # few, so this beats sorting
            near |= distance == jnp.where(near, FAR, distance).min(-1, keepdims=True)
        return jnp.where(near, parameters["value"], 0).sum(-1) / jnp.maximum(near.sum(-1), 1)
