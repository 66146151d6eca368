"""Work packed for another process, with the user's own code inside.

Another machine has the installed packages but not the user's files, so their code goes by value.
"""

import contextlib
import pickle
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from qwell.envs import sources
from qwell.errors import InputError, RunError
from qwell.processes import WorkerError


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


def pack(work: Callable[[], Any], named: Iterable[Any], afar: bool) -> bytes:
    """`named` holds the environment and the settings, where text may stand for the user's code."""
    carried = sources.gather_code(named)
    modules = (
        _own_modules([Path.cwd(), *sources.imported_folders()])
        if afar
        else sources.imported_files()
    )
    with contextlib.ExitStack() as registered:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps((carried, work))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"The environment or a setting cannot be sent to another process: {error}. Make "
                "such objects inside the environment's constructor."
            ) from error


def unpack(parcel: bytes) -> Any:
    """Do the work."""
    carried, work = pickle.loads(parcel)
    sources.receive_code(carried)
    return work()


def attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    """The result, or an error that will survive the way back."""
    try:
        return work(*arguments)
    except (InputError, RunError, OSError) as error:
        return error
    except Exception:
        return WorkerError(f"It failed in a worker process:\n{traceback.format_exc()}")
