"""What the compiled loop needs of an environment."""

from typing import Any, Protocol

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
