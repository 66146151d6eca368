"""From what a user gave, in keywords and files, to a task and a config."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from qwell import presets
from qwell.config import FIELDS, Config, checked, is_code
from qwell.envs import sources
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.storage.settings_file import read_settings

UNRECORDED = re.compile(r"<[\w.]+:[^\s\"]+>")  # what `config.name_of` makes of an object


def gather(file: str | os.PathLike[str] | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords over a file's settings. Code that only the file names is refused, not imported."""
    given, stored = checked(keywords), checked(read_settings(file)) if file else {}
    if given.keys() & {"steps", "episodes"}:
        stored = {
            name: value for name, value in stored.items() if name not in ("steps", "episodes")
        }
    for name, value in stored.items():
        if name not in given and is_code(name, value):
            raise InputError(
                f"{file} uses its own {name}, {value}. Qwell runs no code that only a file names: "
                f"give it again, as {name}=... or --{name} file.py:Name."
            )
    if "env_args" not in given:
        require_recorded(stored.get("env_args"))
    return stored | given


def require_recorded(env_args: Mapping[str, Any] | None) -> None:
    if found := UNRECORDED.search(json.dumps(env_args)):
        raise InputError(f"env_args held an object, {found[0]}. Give env_args again.")


def environment(given: Any, recorded: str | None) -> Any:
    """The user's, or else a recorded one if making it would run nobody's code."""
    if given is not None:
        return given
    if recorded is None:
        raise InputError("No environment is named. Give one, such as CartPole-v1.")
    if sources.names_code(recorded):
        example = "file.py:Name" if UNRECORDED.fullmatch(recorded) else recorded
        raise InputError(
            f"The environment is code, {recorded}, and Qwell runs no code that only a file names. "
            f"If you trust it, name it yourself: --env {example}"
        )
    return recorded


def open_task(env: Any, given: Mapping[str, Any]) -> Task:
    source = environment(env, given.get("env"))
    names = ("env_args", "max_episode_steps", "action_bins", "goal")
    return Task(source, *(given.get(name) for name in names))


def with_code_loaded(given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: sources.load_object(value)
        if isinstance(value, str) and is_code(name, value)
        else value
        for name, value in given.items()
        if name in FIELDS
    }


def config_for(task: Task, given: Mapping[str, Any]) -> Config:
    layout = task.layout
    step_bytes = 8 * layout.width + 2 * layout.masked * layout.actions.count + 15
    traits = presets.Traits(step_bytes, task.fixed_copies)
    return presets.resolve(with_code_loaded(given) | {"env": task.name}, traits)
