"""A container's quotas, from Linux's control groups, version 1 or 2."""

import contextlib
import math
from pathlib import Path, PurePosixPath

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


def _groups(controller: str) -> list[Path]:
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


def core_limits() -> list[int]:
    limits = []
    for group in _groups("cpu"):
        quota, _, period = _read(group / "cpu.max").partition(" ")
        if not quota:
            quota, period = _read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")
        if quota.isdecimal():  # no limit is "max" or -1
            limits.append(math.ceil(int(quota) / int(period)))
    return limits


def free_bytes() -> list[int]:
    """What is left under each limit."""
    free = []
    for group in _groups("memory"):
        for limit_file, usage_file, cache_line in MEMORY_FILES:
            if (limit := _read(group / limit_file)).isdecimal():
                counts = dict(line.split() for line in _read(group / "memory.stat").splitlines())
                used = int(_read(group / usage_file) or 0) - int(counts.get(cache_line, 0))
                free.append(max(int(limit) - used, 0))
    return free
