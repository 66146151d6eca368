"""Every program that Qwell compiles goes through here, so that it is kept only while it helps."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any

import jax

from qwell.system.compiling import marked

KEPT = 64  # a run needs about five, and a study's variants take turns


def jit(function: Callable[..., Any], donate: int | tuple[()] = ()) -> Callable[..., Any]:
    """A program that lives as long as its caller keeps it."""
    return jax.jit(marked(function), donate_argnums=donate)


def shared(
    function: Callable[..., Any], *fixed: Hashable, donate: int | tuple[()] = (), env: Any = None
) -> Callable[..., Any]:
    """`function` with its first arguments fixed, compiled once for all runs that fix equal ones.

    The user's code may read a global that has since changed, so whatever holds some is equal only
    to itself. `env` is a compiled environment that the program will be called with.
    """
    if any(callable(each) and not type(each).__module__.startswith("qwell.") for each in fixed):
        return jit(partial(function, *fixed), donate)  # the user's own Q-function
    return _shared(function, tuple(map(_Key, fixed)), donate, jax.tree.structure(env))


class _Key:
    def __init__(self, value: Hashable) -> None:
        self.value = value
        self._identity = id(value) if getattr(value, "has_user_code", False) else value

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and (
            self.value is other.value or self._identity == other._identity
        )


@lru_cache(maxsize=KEPT)
def _shared(
    function: Callable[..., Any], fixed: tuple[_Key, ...], donate: int | tuple[()], env: Any
) -> Callable[..., Any]:
    return jit(partial(function, *(key.value for key in fixed)), donate)
