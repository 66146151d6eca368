"""The Q-function of tables and linear methods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from qwell.q_functions import bases
from qwell.types import Array, Parameters


@dataclass(frozen=True)
class LinearQ:
    """Parameters: `weights` [table, feature, action], and `corner` and `density`, which turn an
    observation into a position. Double Q-learning has two tables, and acts on their mean.
    """

    tag: ClassVar[str] = "linear"

    basis_name: str  # "table", "given", or a choice of the `features` setting
    bins: tuple[int, ...]  # for each value of the observation
    tilings: int = 1
    order: int = 1

    @cached_property
    def basis(self) -> bases.Basis:
        match self.basis_name:
            case "tiles":
                return bases.Tiles(self.bins, self.tilings)
            case "rbf":
                return bases.Rbf(self.bins)
            case "fourier":
                return bases.Fourier(len(self.bins), self.order)
            case "polynomial":
                return bases.Polynomial(len(self.bins), self.order)
            case "given":
                return bases.Given(len(self.bins))
        return bases.Grid(self.bins)

    def placement(self, low: Array, high: Array) -> Parameters:
        """The parameters that spread the bins from `low` to `high`."""
        density = np.divide(self.bins, high - low)
        return {"corner": np.array(low, np.float32), "density": density.astype(np.float32)}

    def features(self, parameters: Parameters, observation: Array) -> Array:
        return self.basis((observation - parameters["corner"]) * parameters["density"])

    def tables(self, weights: Array, features: Array) -> Array:
        """[table, ..., action]."""
        if self.basis.sparse:
            rows = weights.at[:, features].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
            return rows.sum(-2)
        return jnp.einsum("...f,tfa->t...a", features, weights)

    def __call__(self, parameters: Parameters, observation: Array, noise: None = None) -> Array:
        return self.tables(parameters["weights"], self.features(parameters, observation)).mean(0)


def table_of(
    values: Array, lowest: Array, sizes: Sequence[int], name: str = "table"
) -> tuple[LinearQ, Parameters]:
    """A table over whole-numbered observations, from its [state, action] values.

    Named "grid", it takes the nearest state for one outside it; a "table" refuses.
    """
    q = LinearQ(name, tuple(sizes))
    weights = np.asarray(values, np.float32).reshape(1, math.prod(sizes), -1)
    return q, q.placement(lowest - 0.5, lowest - 0.5 + sizes) | {"weights": weights}
