"""Settings as files hold them: plain data, with only the names of any code."""

import ast
import contextlib
import functools
import json
import os
import re
from typing import Any

FILE_MODULE = "_qwell_user_"  # and a file's stem: a private name shadows no other module
UNRECORDED = re.compile(r"<[\w.]+:[^\s\"]+>")  # what `name_of` makes of an object


def name_of(source: Any) -> str:
    """How a file records an environment or a function: as the user's text, or as <module:name>."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    named = source if hasattr(source, "__qualname__") else type(source)
    return f"<{named.__module__}:{named.__qualname__}>"


def code_name(source: object) -> str:
    """As `name_of`, with a partial's arguments, and a file by the name that the user knows."""
    if not isinstance(source, functools.partial):
        return re.sub(rf"^<{FILE_MODULE}(\w+):", r"<\1.py:", name_of(source))
    arguments = storable(dict(enumerate(source.args)) | source.keywords)
    return re.sub(r'[\s"]', "", f"{code_name(source.func)[:-1]}{arguments}>")


def last_name(name: str) -> str:
    """What stays the same when a script's own code is later named as `file.py:Name`."""
    name, brace, arguments = name.rstrip(">").partition("{")
    return re.split(r"[:.]", name)[-1] + brace + arguments


def storable(value: Any) -> Any:
    """A setting as TOML and JSON can both hold it.

    Where they would change `env_args` (a tuple, a number as a key, None), it becomes the text of
    a Python literal. An object that has no literal leaves only the name of its type.
    """
    if not isinstance(value, dict):
        return list(value) if isinstance(value, tuple) else value
    literals = {name: _literal_or_name(each) for name, each in value.items()}
    text = repr(literals)
    with contextlib.suppress(TypeError):
        if repr(json.loads(json.dumps(literals))) == text and "None" not in text:
            return literals
    return text


def _literal_or_name(value: Any) -> Any:
    value = value.item() if getattr(value, "shape", None) == () else value
    text = repr(value)
    return name_of(type(value)) if parse_literal(text) is text else value


def parse_literal(text: str) -> Any:
    """A Python or JSON value, or else the text itself."""
    for read in (ast.literal_eval, json.loads):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return read(text)
    return text
