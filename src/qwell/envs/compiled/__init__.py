"""What the compiled loop needs of an environment."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp

from qwell.types import Array


class CompiledEnv(Protocol):
    """Pure functions of one copy. It is a pytree, so that its tables are not compiled in.

    Chance comes in as `uniforms`, in [0, 1).
    """

    @property
    def reset_draws(self) -> int: ...

    @property
    def step_draws(self) -> int: ...

    def reset(self, uniforms: Array) -> Any:
        """A first state."""

    def step(self, state: Any, action: Array, uniforms: Array) -> tuple[Any, Array, Array, Array]:
        """The next state, the reward, terminated and truncated."""

    def observe(self, state: Any) -> tuple[Array, Array | None]:
        """The observation's row and the mask."""


def replace_where(chosen: Array, new: Any, old: Any) -> Any:
    """The chosen copies' states from `new`, and the rest from `old`."""

    def replace(new: Array, old: Array) -> Array:
        return jnp.where(chosen.reshape(-1, *[1] * (old.ndim - 1)), new, old).astype(old.dtype)

    return jax.tree.map(replace, new, old)
