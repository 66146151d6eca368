"""Settings as TOML."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from qwell.config import checked, is_whole_run, unused_in
from qwell.errors import InputError
from qwell.storage.tensors import FORMAT_VERSION, replace_file, require_known_version


def write_settings(path: Path, settings: Mapping[str, object]) -> None:
    table = {"format_version": FORMAT_VERSION, **settings}
    replace_file(path, lambda file: file.write_text(tomli_w.dumps(table), encoding="utf-8"))


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    return read_with_version(path)[0]


def read_with_version(path: str | os.PathLike[str]) -> tuple[dict[str, Any], int]:
    import tomllib  # most runs read no file, and start sooner without it

    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path} as TOML: {error}.") from error
    table = {name.lower().replace("-", "_"): value for name, value in table.items()}
    version = table.pop("format_version", FORMAT_VERSION)
    require_known_version(version, Path(path))
    if version == 1 and table.get("learner") == "network":  # version 1 flattened images
        table.setdefault("convolutions", "none")
    if version <= 2 and is_whole_run(table):  # these versions also listed settings with no effect
        for name in unused_in(checked(table)):
            del table[name]
    return table, version
