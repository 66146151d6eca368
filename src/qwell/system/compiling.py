"""What happens around the compilation of one of Qwell's programs.

JAX announces each compilation through `jax.monitoring`, so calls that compile nothing pay nothing.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax.monitoring

from qwell.system import disk_cache

COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
WRITE_EVENT = "/jax/compilation_cache/cache_misses"  # sent only for a program that is to be stored


class _Compilation(threading.local):
    scope: contextlib.ExitStack | None = None
    wrote = False


_current = _Compilation()


def marked(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, under a name that tells its compilations from the user's."""

    def program(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    name = getattr(function.func if isinstance(function, partial) else function, "__name__", "")
    program.__name__ = program.__qualname__ = disk_cache.PREFIX + name.strip("_<>")
    return program


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """An interrupted compilation goes on in XLA's thread, and crashes Python as it exits."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[int] = []
    signal.signal(signal.SIGINT, lambda number, frame: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for number in caught:
            signal.raise_signal(number)


def _on_start(event: str, value: float, **details: Any) -> None:
    if event != COMPILE_EVENT:
        return
    program = details.get("fun_name", "").removeprefix("jit(").removesuffix(")")
    if program.startswith(disk_cache.PREFIX):
        _current.wrote = False
        with contextlib.ExitStack() as scope:
            scope.enter_context(_interrupt_deferred())
            scope.enter_context(disk_cache.enabled(program, lambda: _current.wrote))
            _current.scope = scope.pop_all()


def _on_event(event: str, **details: Any) -> None:
    if event == WRITE_EVENT:
        _current.wrote = True


def _on_end(event: str, duration_secs: float, **details: Any) -> None:
    """JAX calls this after a failed compilation too."""
    if event == COMPILE_EVENT and _current.scope:
        scope, _current.scope = _current.scope, None
        scope.close()


jax.monitoring.register_scalar_listener(_on_start)
jax.monitoring.register_event_listener(_on_event)
jax.monitoring.register_event_duration_secs_listener(_on_end)
