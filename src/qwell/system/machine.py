"""What the machine has room for. A job that cannot fit is refused before it starts."""

import os

from qwell.errors import InputError
from qwell.system import cgroups

CORES_VARIABLE = "QWELL_CORES"  # tells one of many runs how many cores are its share
ALWAYS_FITS = 2**28


def usable_cores() -> int:
    if share := os.environ.get(CORES_VARIABLE):
        return int(share)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *cgroups.core_limits()])


def available_bytes() -> int:
    import psutil  # only large jobs need to ask

    return min([psutil.virtual_memory().available, *cgroups.free_bytes()])


def require_memory(size: int, what: str, remedy: str) -> None:
    if size > ALWAYS_FITS and size > (free := available_bytes()):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            + remedy
        )
