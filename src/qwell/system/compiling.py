"""While one of Qwell's programs compiles, the disk cache is on and Ctrl-C is deferred.

JAX announces each compilation through `jax.monitoring`, so calls that compile nothing pay nothing.
JAX has one persistent cache for the whole process. It points to Qwell's folder only during these
compilations, and never if the user has chosen a folder or turned caching off.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax.monitoring
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from qwell.lazy import collection_paused
from qwell.system.runtime import jax_options

COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
WRITE_EVENT = "/jax/compilation_cache/cache_misses"  # sent only for a program that is to be stored
MAX_CACHE_BYTES = 200_000_000
PREFIX = "qwell_"  # starts a program's name. JAX names its entries jit_NAME-HASH-cache.


class _Compilation(threading.local):
    scope: contextlib.ExitStack | None = None
    wrote = False


_current = _Compilation()
_one_at_a_time = threading.Lock()  # JAX's options are shared by all threads


def marked[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """`function`, under a name that tells its compilations from the user's."""

    def program(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with collection_paused():
            return function(*arguments, **keywords)

    name = getattr(function.func if isinstance(function, partial) else function, "__name__", "")
    program.__name__ = program.__qualname__ = PREFIX + name.strip("_<>")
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


def _cache_folder() -> Path | None:
    options = jax.config.values
    has_own_folder = options["jax_compilation_cache_dir"] is not None
    if has_own_folder or not options["jax_enable_compilation_cache"]:
        return None
    folder = platformdirs.user_cache_path("qwell") / "compiled"
    with contextlib.suppress(OSError):  # a container may have no home to write to
        folder.mkdir(parents=True, exist_ok=True)
    return folder if folder.is_dir() and os.access(folder, os.W_OK) else None


def _entries(folder: Path, prefix: str = "") -> set[str]:
    try:
        names = os.listdir(folder)
    except OSError:  # the user may delete the folder at any time
        return set()
    return {name for name in names if name.startswith(prefix) and name.endswith("-cache")}


def _unwanted(folder: Path) -> set[str]:
    """All entries but the most recently used of Qwell's that fit."""
    # Another thread of the user's may have compiled something at the same moment.
    unwanted = _entries(folder)
    ours = []
    for name in _entries(folder, f"jit_{PREFIX}"):
        with contextlib.suppress(OSError):  # another process may be pruning too
            status = (folder / name).stat()
            ours.append((max(status.st_atime, status.st_mtime), status.st_size, name))
    total = 0
    for _, size, name in sorted(ours, reverse=True):
        total += size
        if total <= MAX_CACHE_BYTES:
            unwanted.discard(name)
    return unwanted


@contextlib.contextmanager
def _cached_in(folder: Path, program: str) -> Iterator[None]:
    _current.wrote = False
    before = _entries(folder, f"jit_{program}-")
    try:
        with jax_options(
            jax_compilation_cache_dir=str(folder),
            jax_compilation_cache_max_size=-1,  # JAX's own pruning breaks after a killed write
            jax_persistent_cache_min_compile_time_secs=0.0,
            jax_persistent_cache_min_entry_size_bytes=-1,
        ):
            yield
    finally:
        compilation_cache.reset_cache()  # or JAX would go on using the folder
    if _current.wrote:
        # A write that adds no entry met an unreadable one, which JAX would never replace. JAX
        # does not say which it was, so all of this program's entries are deleted.
        after = _entries(folder, f"jit_{program}-")
        damaged = after if after <= before else set()
        for name in damaged | _unwanted(folder):
            with contextlib.suppress(OSError):
                (folder / name).unlink()


def _on_start(event: str, value: float, **details: str | int) -> None:
    program = str(details.get("fun_name")).removeprefix("jit(").removesuffix(")")
    if event == COMPILE_EVENT and program.startswith(PREFIX):
        with contextlib.ExitStack() as scope:
            scope.enter_context(_interrupt_deferred())
            scope.enter_context(_one_at_a_time)
            if folder := _cache_folder():
                scope.enter_context(_cached_in(folder, program))
            _current.scope = scope.pop_all()


def _on_event(event: str, **details: str | int) -> None:
    if event == WRITE_EVENT:
        _current.wrote = True


def _on_end(event: str, duration_secs: float, **details: str | int) -> None:
    """JAX calls this after a failed compilation too."""
    if event == COMPILE_EVENT and _current.scope:
        scope, _current.scope = _current.scope, None
        scope.close()


jax.monitoring.register_scalar_listener(_on_start)
jax.monitoring.register_event_listener(_on_event)
jax.monitoring.register_event_duration_secs_listener(_on_end)
