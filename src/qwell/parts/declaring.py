"""How a part ties its fields to the keywords of `train`, and how a user's own part is checked."""

import dataclasses
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from qwell.errors import InputError


def setting[T](name: str, default: T, *, compiled: bool = True) -> T:
    """A field that the setting `name` fills.

    One that is not `compiled` is read only on the host, so parts that differ in it alone are
    equal, and share their compiled programs.
    """
    return dataclasses.field(default=default, compare=compiled, metadata={"setting": name})


def parts_of(part: object, *, only_compiled: bool = False) -> Iterator[Any]:
    """The part itself, and the parts and the functions that it holds at any depth."""
    yield part
    if isinstance(part, type) or not dataclasses.is_dataclass(part):
        return
    for field in dataclasses.fields(part):
        value = getattr(part, field.name)
        is_code = dataclasses.is_dataclass(value) or callable(value) or hasattr(value, "init")
        if is_code and (field.compare or not only_compiled):
            yield from parts_of(value, only_compiled=only_compiled)


def is_users(part: object) -> bool:
    return not type(part).__module__.startswith("qwell.")


def require_kind(name: str, part: object, kind: type) -> None:
    if not isinstance(part, kind):
        raise InputError(
            f"{name} must be an instance of qwell.parts.{kind.__name__} or of a subclass, "
            f"not {part!r}."
        )
    members = vars(type(part))
    inherited = {field.name for field in dataclasses.fields(part)}  # type: ignore[arg-type]
    if "__dataclass_fields__" not in members and members.keys() & {*inherited, "__init__"}:
        raise InputError(
            f"{type(part).__name__} needs @dataclass(frozen=True) and no __init__ of its own, or "
            "its base class's defaults would be used."
        )


def require_shape(part: object, what: str, given: object, shape: tuple[int, ...]) -> None:
    """Shapes are known while tracing, so this costs nothing once a program is compiled."""
    found = getattr(given, "shape", type(given).__name__)
    if found != tuple(shape) and not (np.isscalar(given) and shape == ()):
        raise InputError(
            f"{type(part).__name__} gives {what} of shape {found}, but it must be {tuple(shape)}."
        )


def require_same_shapes(part: object, what: str, given: object, expected: object) -> None:
    """As `require_shape`, for the arrays of two pytrees, such as a state before and after."""
    import jax  # presets read this module, and must not wait for JAX

    found, wanted = ([np.shape(x) for x in jax.tree.leaves(tree)] for tree in (given, expected))
    if found != wanted:
        raise InputError(
            f"{type(part).__name__} gives {what} of shapes {found}, but they must be {wanted}."
        )


@contextmanager
def refusing_faults(owner: object) -> Iterator[None]:
    """Turn an error in building or tracing the user's parts of `owner` into one that names them."""
    try:
        yield
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        own = list(filter(is_users, parts_of(owner, only_compiled=True)))
        if isinstance(error, InputError) or not own:
            raise
        calls = list(traceback.walk_tb(error.__traceback__))
        running = {type(frame.f_locals.get("self")) for frame, _ in calls}
        suspects = [part for part in own if type(part) in running] or own
        names = " or ".join(getattr(part, "__name__", type(part).__name__) for part in suspects)
        modules = {type(part).__module__ for part in suspects}
        places = [
            f" in {frame.f_code.co_name}, at {frame.f_code.co_filename}:{line}"
            for frame, line in calls
            if frame.f_globals.get("__name__") in modules and "self" in frame.f_locals
        ]
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"Your {names} cannot be compiled{places[-1] if places else ''}: {reason}. A part is "
            "frozen, is written in jax.numpy, and returns what its base class says."
        ) from error
