"""Work packed for another process, with the user's own code inside.

Another machine has the installed packages but not the user's files, so their code goes by value.
"""

import contextlib
import dataclasses
import os
import pickle
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from qwell.envs import sources
from qwell.envs.vector import atari
from qwell.errors import InputError, RunError
from qwell.system.processes import WorkerError


def _own_modules(folders: list[Path]) -> list[ModuleType]:
    """Those in the given folders that are neither installed nor compiled."""
    installed = [
        *sysconfig.get_paths().values(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    ]
    installed.remove(sysconfig.get_path("data"))  # which is the whole prefix
    files = (
        (module, vars(module).get("__file__"))
        for module in list(sys.modules.values())
        if type(module) is ModuleType
    )
    return [
        module
        for module, file in files
        if isinstance(file, str)
        and file.endswith(".py")
        and sys.modules.get(module.__name__) is module
        and file.startswith(tuple(map(str, folders)))
        and not file.startswith(tuple(map(str, installed)))
    ]


def _registry(by_value: Container[str]) -> dict[str, EnvSpec]:
    """The ids known here, since the code that registered them may never run there."""
    specs = {k: v for k, v in gymnasium.registry.items() if not atari.is_built_in(v)}
    for name, spec in specs.items():
        if isinstance(entry := spec.entry_point, str) and entry.partition(":")[0] in by_value:
            specs[name] = dataclasses.replace(spec, entry_point=load_env_creator(entry))  # type: ignore[arg-type]
    return specs


def pack(work: Callable[[], Any], code: Iterable[Any], afar: bool) -> bytes:
    """`code` holds the environment and the user's own parts, which may be named by their files."""
    carried = sources.gather_code(code) if afar else {}
    modules = _own_modules([Path.cwd(), *sources.imported_folders]) if afar else []
    registry = _registry({"__main__", *(module.__name__ for module in modules)})
    with contextlib.ExitStack() as registered:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps((os.getcwd(), carried, registry, work))
        except Exception as error:  # each kind of handle or lock refuses in its own way
            raise InputError(
                f"The environment or a setting cannot be sent to another process: {error}. Make "
                "such objects inside the environment's constructor."
            ) from error


def unpack(parcel: bytes) -> Any:
    """Do the work."""
    folder, carried, registry, work = pickle.loads(parcel)
    with contextlib.suppress(OSError):  # another machine may have no such folder
        os.chdir(folder)
    sources.receive_code(carried)
    gymnasium.registry.update(registry)
    return work()


def attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    """The result, or an error that will survive the way back."""
    try:
        return work(*arguments)
    except (InputError, RunError, OSError) as error:
        return error
    except Exception:
        return WorkerError(f"It failed in a worker process:\n{traceback.format_exc()}")
