"""One step down a gradient, on weights that are one flat vector."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from qwell.system import programs
from qwell.types import Array

OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "adam": optax.scale_by_adam,
    "radam": optax.scale_by_radam,
    "rmsprop": partial(optax.scale_by_rms, decay=0.95),
    "centered-rmsprop": partial(optax.scale_by_stddev, decay=0.95),
    "sgd": lambda eps: optax.identity(),
}


@dataclass(frozen=True)
class Descent:
    optimizer: Any = "adam"  # a name, or the user's own
    epsilon: float | None = None
    clip_norm: float | None = None
    clip_value: float | None = None

    @property
    def _named(self) -> Any:
        return OPTIMIZERS[self.optimizer](eps=self.epsilon or 1e-8)

    def initial_state(self, weights: Array, tree: Any = None) -> Any:
        """`tree` gives flat weights their layers' shapes, which the user's optimiser may need."""
        if not isinstance(self.optimizer, str):
            return programs.jit(lambda flat: self.optimizer.init(tree(flat)))(weights)
        # These all start from zeros, which need no compiling.
        shapes = jax.eval_shape(self._named.init, weights)
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)

    def step(
        self, flat: Array, gradient: Array, state: Any, rate: Array, tree: Any = None
    ) -> tuple[Array, Any]:
        if self.clip_value:
            gradient = jnp.clip(gradient, -self.clip_value, self.clip_value)
        if self.clip_norm:
            gradient *= jnp.minimum(1, self.clip_norm / jnp.linalg.norm(gradient))
        if isinstance(self.optimizer, str):
            direction, state = self._named.update(gradient, state)
            return flat - rate * direction, state
        change, state = self.optimizer.update(tree(gradient), state, tree(flat))
        leaves = [leaf.ravel() for leaf in jax.tree.leaves(change)]
        return flat + jnp.concatenate(leaves, dtype=flat.dtype), state
