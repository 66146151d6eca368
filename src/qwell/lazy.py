"""Names that a package imports on first use, so that a run pays only for what it needs."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

MANY_MODULES = 30


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """Importing and tracing make many objects that live on, and examining them is slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _import(module: str) -> ModuleType:
    loaded = len(sys.modules)
    with collection_paused():
        imported = importlib.import_module(module)
        is_large = len(sys.modules) > loaded + MANY_MODULES
        if is_large and not gc.get_freeze_count():  # or the user's own would be thawed too
            gc.freeze()
            gc.unfreeze()  # which leaves them in the oldest generation
    return imported


def exports(package: str, modules: Mapping[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """A package's `__all__` and `__getattr__`, from the names that each of its modules gives.

    Those under "" are modules themselves.
    """
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if not homes[name]:
            return _import(f"{package}.{name}")
        return getattr(_import(f"{package}.{homes[name]}"), name)

    return sorted(homes), find
