"""The cores and memory that the machine, or the container (cgroups 1 or 2), has to offer."""

import contextlib
import math
import os
from pathlib import Path, PurePosixPath

from qwell.errors import InputError

CORES_VARIABLE = "QWELL_CORES"  # tells one of many runs how many cores are its share
ALWAYS_FITS = 2**28  # bytes
MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")

# By version: the limit, the usage, and the line of memory.stat for file cache that can be dropped.
MEMORY_FILES = [
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ("memory.max", "memory.current", "inactive_file"),
]


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8").strip()
    return ""


def _control_groups(controller: str) -> list[Path]:
    """This process's groups and their ancestors, each of which may set a limit.

    A container may see its own group at the top, under none of the names that it is listed by.
    """
    folders = []
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = MOUNT / controller if controllers else MOUNT
            group = PurePosixPath(name.lstrip("/"))
            folders += [top / each for each in (group, *group.parents)]
    return folders


def _core_limits() -> list[int]:
    limits = []
    for group in _control_groups("cpu"):
        quota, _, period = _read(group / "cpu.max").partition(" ")
        if not quota:
            quota = _read(group / "cpu.cfs_quota_us")
            period = _read(group / "cpu.cfs_period_us")
        if quota.isdecimal():  # no limit is "max" or -1
            limits.append(math.ceil(int(quota) / int(period)))
    return limits


def _free_bytes() -> list[int]:
    """The memory that is left under each control group's limit."""
    free = []
    for group in _control_groups("memory"):
        for limit_file, usage_file, cache_line in MEMORY_FILES:
            if (limit := _read(group / limit_file)).isdecimal():
                counts = dict(line.split() for line in _read(group / "memory.stat").splitlines())
                used = int(_read(group / usage_file) or 0) - int(counts.get(cache_line, 0))
                free.append(max(int(limit) - used, 0))
    return free


def usable_cores() -> int:
    if share := os.environ.get(CORES_VARIABLE):
        return int(share)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_core_limits()])


def available_bytes() -> int:
    import psutil  # only large jobs need to ask

    return min([psutil.virtual_memory().available, *_free_bytes()])


def require_memory(size: int, what: str, remedy: str) -> None:
    if size > ALWAYS_FITS and size > (free := available_bytes()):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            + remedy
        )
