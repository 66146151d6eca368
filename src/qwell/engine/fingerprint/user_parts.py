"""The code and the fields of the parts that the user builds an algorithm from.

Qwell cannot call an arbitrary part on fixed inputs, so it records how the part is written.
Comments, docstrings, layout and the names of local variables do not count.
"""

import contextlib
import dataclasses
import dis
import enum
import functools
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np

from qwell.engine.fingerprint.behaviour import summary
from qwell.engine.fingerprint.bytecode import is_users_class, is_users_file
from qwell.engine.fingerprint.differences import Key, Measurements

SCALARS = (type(None), int, float, str, bytes, range, enum.Enum, np.generic, np.dtype)
SPECIAL_METHODS = {"__call__", "__getitem__", "__iter__", "__next__", "__len__"}


def _instructions(code: CodeType) -> Iterator[tuple[str, object]]:
    """Each operation and its argument, with nested functions in line and variables by number."""
    for instruction in dis.get_instructions(code):
        is_constant = instruction.opcode in dis.hasconst
        argument = code.co_consts[instruction.arg or 0] if is_constant else instruction.argval
        if isinstance(argument, CodeType):
            yield from _instructions(argument)
        elif isinstance(argument, frozenset):  # its order differs between processes
            yield instruction.opname, sorted(argument, key=repr)
        elif is_constant or instruction.opcode in dis.hasname:
            yield instruction.opname, argument
        elif instruction.opname not in ("NOP", "EXTENDED_ARG"):  # line breaks may add these
            yield instruction.opname, None if instruction.opcode in dis.hasjrel else instruction.arg


def _function_members(function: FunctionType) -> dict[str, object]:
    """The values that it captured and, if it is the user's, its defaults and globals."""
    members: dict[str, object] = {}
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable is not assigned yet
            members[name] = cell.cell_contents
    if not is_users_file(code.co_filename):
        return members
    names = [argument for _, argument in _instructions(code) if isinstance(argument, str)]
    members |= {name: function.__globals__[name] for name in names if name in function.__globals__}
    for alias, module in list(members.items()):
        if isinstance(module, ModuleType) and is_users_file(vars(module).get("__file__")):
            members |= {f"{alias}.{x}": vars(module)[x] for x in names if x in vars(module)}
    return members | {"defaults": function.__defaults__} | (function.__kwdefaults__ or {})


def _members(value: object) -> Mapping[Any, object]:
    """What a value holds, by name. Of a library's objects, only dataclasses are opened."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, FunctionType):
        return _function_members(value)
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"func": value.__func__, "self": value.__self__}
    cls = value if isinstance(value, type) else type(value)
    members: dict[str | int, object] = {}
    for base in filter(is_users_class, reversed(cls.__mro__)):
        for name, member in vars(base).items():
            if name in SPECIAL_METHODS or not name.startswith("__"):
                members[name] = member
    if isinstance(value, list | tuple):
        members.update(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    elif value is not cls and dataclasses.is_dataclass(value):
        members |= {x.name: getattr(value, x.name, None) for x in dataclasses.fields(value)}
    elif value is not cls and is_users_class(cls):
        members |= getattr(value, "__dict__", {})
    return members


def _is_users_function(value: object) -> TypeGuard[FunctionType]:
    return isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename)


def _unwrapped(value: object) -> object:
    """What lies behind a property, a random key or a library's decorator, such as `jax.jit`."""
    if isinstance(value, property):
        return value.fget
    if isinstance(value, functools.cached_property):
        return value.func
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    may_wrap = callable(value) or isinstance(value, classmethod)
    if may_wrap and not (_is_users_function(value) or isinstance(value, MethodType | type)):
        return _unwrapped(value.__wrapped__) if hasattr(value, "__wrapped__") else value
    return value


def _is_plain(value: object) -> bool:
    items: Any = value if type(value) in (list, tuple) else [value]
    return all(isinstance(item, SCALARS) for item in items)


def _description(value: object) -> str:
    if _is_plain(value):
        return str(value)
    if isinstance(value, np.ndarray | jax.Array):
        return f"an array of shape {value.shape}"
    if isinstance(value, Mapping):
        return f"a mapping of {', '.join(sorted(map(str, value)))}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return getattr(value if callable(value) else None, "__name__", type(value).__name__)


def measure_parts(parts: Sequence[object]) -> Measurements:
    """A measurement for each field and function that can be reached, labelled with its path."""
    measurements: Measurements = {}
    visited: dict[int, object] = {}  # it holds the objects, so that no id is reused

    def visit(path: str, value: object) -> None:
        value = _unwrapped(value)
        members = _members(value)
        measurements[Key("algo", "field", path)] = _description(value)
        # Each version of Python compiles differently, so its code is compared only with its own.
        code_key = Key("algo", "code", f"{sys.implementation.cache_tag}/{path}")
        if isinstance(value, np.ndarray | jax.Array) and np.can_cast(value.dtype, float):
            measurements[Key("algo", "array", path)] = summary(np.asarray(value, float))
        elif _is_users_function(value):
            measurements[code_key] = zlib.crc32(repr(list(_instructions(value.__code__))).encode())
        elif is_users_class(type(value)):  # a new method may override an inherited one
            methods = (name for name in members if callable(_unwrapped(members[name])))
            measurements[code_key] = " ".join(sorted(map(str, methods)))
        if not _is_plain(value) and id(value) not in visited:
            visited[id(value)] = value
            for name, member in members.items():
                visit(f"{path}.{name}", member)

    names = [type(part).__name__ for part in parts]
    if parts:
        measurements[Key("algo", "field", "the list of parts")] = ", ".join(names)
    for index, (name, part) in enumerate(zip(names, parts, strict=True)):
        visit(name if names.count(name) == 1 else f"{name}[{index}]", part)
    return measurements
