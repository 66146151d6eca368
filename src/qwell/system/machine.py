"""What the machine has room for. A job that cannot fit is refused before it starts."""

import os
from pathlib import Path

from qwell.errors import InputError

CORES_VARIABLE = "QWELL_CORES"  # tells one of many runs how many cores are its share
ALWAYS_FITS = 2**28
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def usable_cores() -> int:
    if share := os.environ.get(CORES_VARIABLE):
        return int(share)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_bytes() -> int:
    import psutil  # only large jobs need to ask

    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    free = psutil.virtual_memory().available
    return min(free, int(limit)) if limit.isdecimal() else free


def require_memory(size: int, what: str, remedy: str) -> None:
    if size > ALWAYS_FITS and size > (free := available_bytes()):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            + remedy
        )
