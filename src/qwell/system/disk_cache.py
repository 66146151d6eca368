"""Qwell's folder of compiled programs, which is bounded and holds no program of the user's.

JAX has one persistent cache for the whole process. It points here only while one of Qwell's
programs compiles, and never if the user has chosen a folder or turned caching off.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from qwell.system.runtime import jax_options

MAX_BYTES = 200_000_000
PREFIX = "qwell_"  # of a program's name. JAX calls its entries jit_NAME-HASH-cache.

_one_at_a_time = threading.Lock()  # since JAX's options belong to all threads


@contextlib.contextmanager
def enabled(program: str, wrote: Callable[[], bool]) -> Iterator[None]:
    """Around the compilation of the named program. `wrote` tells if JAX tried to store it."""
    with _one_at_a_time:
        folder = _folder()
        if folder is None:
            yield
            return
        before = _entries(folder)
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
        if wrote():
            _drop_if_damaged(folder, program, before)
            _prune(folder)


def _folder() -> Path | None:
    options = jax.config.values
    if options["jax_compilation_cache_dir"] is not None:
        return None
    if not options["jax_enable_compilation_cache"]:
        return None
    folder = platformdirs.user_cache_path("qwell") / "compiled"
    with contextlib.suppress(OSError):  # a container may have no home to write to
        folder.mkdir(parents=True, exist_ok=True)
    return folder if folder.is_dir() and os.access(folder, os.W_OK) else None


def _entries(folder: Path) -> set[str]:
    try:
        return {name for name in os.listdir(folder) if name.endswith("-cache")}
    except OSError:  # the user may delete the folder at any time
        return set()


def _drop_if_damaged(folder: Path, program: str, before: set[str]) -> None:
    """A write that adds no entry met an unreadable one, which JAX would never replace.

    JAX does not say which it was, so all of this program's go.
    """
    entries = {name for name in _entries(folder) if name.startswith(f"jit_{program}-")}
    if entries <= before:
        for name in entries:
            with contextlib.suppress(OSError):
                (folder / name).unlink()


def _prune(folder: Path) -> None:
    """Keep the most recently used entries that fit."""
    found = []
    for name in _entries(folder):
        with contextlib.suppress(OSError):  # another process may be pruning too
            status = (folder / name).stat()
            found.append((max(status.st_atime, status.st_mtime), status.st_size, name))
    total = 0
    for _, size, name in sorted(found, reverse=True):
        # Another thread of the user's may have compiled something at the same moment.
        is_ours = name.startswith(f"jit_{PREFIX}")
        total += size if is_ours else 0
        if total > MAX_BYTES or not is_ours:
            with contextlib.suppress(OSError):
                (folder / name).unlink()
