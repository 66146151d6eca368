"""A flag for each setting, made from its declaration in `Config`."""

import argparse
from collections.abc import Iterable
from typing import Any

from qwell.config import FIELDS, LISTS, choices, parse_literal
from qwell.errors import InputError


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Values stay text: `config.checked` converts them, as it does those from Python and TOML."""
    groups: dict[str, Any] = {}
    for name in names:
        field = FIELDS[name]
        title = field.metadata["group"]
        group = groups[title] = groups.get(title) or parser.add_argument_group(title)
        options: dict[str, Any] = {"metavar": "|".join(choices(field)) or "X"}
        if field.type in (bool, bool | None):
            options = {"action": argparse.BooleanOptionalAction}
        elif name == "env_args":
            options = {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE"}
        elif name in LISTS:
            options["nargs"] = "*"
        group.add_argument("--" + name.replace("_", "-"), help=field.metadata["help"], **options)


def settings_in(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {k: v for k, v in vars(arguments).items() if k in FIELDS and v is not None}
    for name in given.keys() & set(LISTS):
        given[name] = " ".join(given[name]).strip("[]()").replace(",", " ").split()
    if "env_args" in given:
        given["env_args"] = _keyword_arguments(given["env_args"])
    return given


def _keyword_arguments(words: list[str]) -> dict[str, Any]:
    if isinstance(table := parse_literal(" ".join(words)), dict):
        return table
    if all("=" in word for word in words):
        return {
            key: parse_literal(value) for key, _, value in (word.partition("=") for word in words)
        }
    raise InputError(f"--env-args takes KEY=VALUE pairs or a JSON object, not {' '.join(words)}.")
