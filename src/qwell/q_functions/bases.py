"""Fixed features of an observation, for tables and linear methods (Sutton and Barto, 9.5).

Each maps positions, [..., width] in cells from the lowest corner, to features. A sparse one gives
the indices of the few that are 1; a dense one gives the values of them all.
"""

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from qwell.types import Array


def _flat_index(cells: Array, shape: tuple[int, ...]) -> Array:
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int32)
    return (jnp.clip(cells, 0, np.array(shape, np.float32) - 1).astype(jnp.int32) * strides).sum(-1)


def _lattice(shape: tuple[int, ...]) -> Array:
    return np.indices(shape, np.float32).reshape(len(shape), -1).T


@dataclass(frozen=True)
class Grid:
    """One feature for each cell. With a cell for each state, this is a table."""

    sparse: ClassVar[bool] = True
    bins: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.bins)

    def __call__(self, position: Array) -> Array:
        return _flat_index(position, self.bins)[..., None]

    def weights_for_one(self) -> Array:
        return np.ones(self.size)


@dataclass(frozen=True)
class Tiles:
    """Several grids, each shifted by odd multiples of a fraction of a cell."""

    sparse: ClassVar[bool] = True
    bins: tuple[int, ...]
    tilings: int

    @property
    def size(self) -> int:
        return self.tilings * math.prod(count + 1 for count in self.bins)

    def __call__(self, position: Array) -> Array:
        tiling = np.arange(self.tilings, dtype=np.int32)
        shifts = np.outer(tiling, 2 * np.arange(len(self.bins)) + 1) / self.tilings % 1
        cells = position[..., None, :] + shifts.astype(np.float32)
        within = _flat_index(cells, tuple(count + 1 for count in self.bins))
        return within + tiling * (self.size // self.tilings)

    def weights_for_one(self) -> Array:
        return np.full(self.size, 1 / self.tilings)


@dataclass(frozen=True)
class Rbf:
    """A Gaussian on each cell's centre, all scaled to sum to 1."""

    sparse: ClassVar[bool] = False
    bins: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.bins)

    def __call__(self, position: Array) -> Array:
        centres = _lattice(self.bins) + 0.5
        # −1.5 |position − centre|², less the part that is the same for every centre.
        return jax.nn.softmax(3 * position @ centres.T - 1.5 * (centres**2).sum(-1))

    def weights_for_one(self) -> Array:
        return np.ones(self.size)


@dataclass(frozen=True)
class Fourier:
    """cos(π c · x), the faster waves damped (Konidaris, Osentoski and Thomas 2011)."""

    sparse: ClassVar[bool] = False
    width: int
    order: int

    @property
    def size(self) -> int:
        return (self.order + 1) ** self.width

    def __call__(self, position: Array) -> Array:
        waves = _lattice((self.order + 1,) * self.width)
        damping = np.maximum(np.linalg.norm(waves, axis=-1), 1) ** -0.5
        return damping * jnp.cos(jnp.clip(position, 0, 1) @ (np.pi * waves.T))

    def weights_for_one(self) -> Array:
        return np.arange(self.size) == 0


@dataclass(frozen=True)
class Polynomial:
    """Every product of at most `order` values, each value scaled to lie between −1 and 1."""

    sparse: ClassVar[bool] = False
    width: int
    order: int

    @property
    def size(self) -> int:
        return math.comb(self.width + self.order, self.order)

    def __call__(self, position: Array) -> Array:
        factors = jnp.concatenate([jnp.ones_like(position[..., :1]), 2 * position - 1], -1)
        terms = itertools.combinations_with_replacement(range(self.width + 1), self.order)
        return factors[..., np.array(list(terms))].prod(-1)

    def weights_for_one(self) -> Array:
        return np.arange(self.size) == 0


@dataclass(frozen=True)
class Given:
    """The user's own function has already made the features, at the environment's edge."""

    sparse: ClassVar[bool] = False
    size: int

    def __call__(self, position: Array) -> Array:
        return position

    def weights_for_one(self) -> Array:
        return np.ones(self.size)  # nothing is known of them, so `initial_value` is each weight


type Basis = Grid | Tiles | Rbf | Fourier | Polynomial | Given
