"""How a part ties its fields to the keywords of `train`, and how a user's own part is checked."""

import dataclasses
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from qwell.errors import InputError

T = TypeVar("T")


def setting(name: str, default: T, *, compiled: bool = True) -> T:
    """A field that the setting `name` fills.

    One that is not `compiled` is read only on the host, so parts that differ in it alone are
    equal, and share their compiled programs.
    """
    return dataclasses.field(default=default, compare=compiled, metadata={"setting": name})


def parts_of(part: object, *, only_compiled: bool = False) -> Iterator[Any]:
    """The part itself, and the parts and the functions that it holds at any depth."""
    yield part
    for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
        value = getattr(part, field.name)
        is_code = dataclasses.is_dataclass(value) or callable(value) or hasattr(value, "init")
        if is_code and (field.compare or not only_compiled):
            yield from parts_of(value, only_compiled=only_compiled)


def is_users(part: object) -> bool:
    return not type(part).__module__.startswith("qwell.")


def require_shape(part: object, what: str, given: object, shape: tuple[int, ...]) -> None:
    """Shapes are known while tracing, so this costs nothing once a program is compiled."""
    found = getattr(given, "shape", type(given).__name__)
    if found != tuple(shape) and not (np.isscalar(given) and shape == ()):
        raise InputError(
            f"{type(part).__name__} gives {what} of shape {found}, but it must be {tuple(shape)}."
        )
