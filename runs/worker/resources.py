"""How much memory and how many processes the machine, and the worker's cgroups, have left."""

import math
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PROC = Path("/proc")
_CGROUPS = Path("/sys/fs/cgroup")
_NO_LIMIT = 2**60  # Version 1 of cgroups gives a larger number where version 2 says "max".
# The file with a cgroup's limit, in each version, and the lines of memory.stat that cannot be reclaimed.
_MEMORY_FILES = {
    "memory.max": ("anon", "shmem", "kernel_stack", "pagetables"),
    "memory.limit_in_bytes": ("total_rss", "total_shmem"),
}


class Supply(NamedTuple):
    """One limit on a resource, and what is left under it."""

    total: int
    free: int

    def covers(self, each: int, keep_share: float, keep_at_most: float = math.inf) -> int:
        """Return how many users of this size fit, while a share of the total stays free. It rounds up."""
        return math.ceil((self.free - min(self.total * keep_share, keep_at_most)) / each)


def memory() -> list[Supply]:
    """Return the limits on memory, in bytes. The list is empty where the system does not tell."""
    supplies = []
    with suppress(OSError, KeyError):  # Some emulations of Linux give no MemAvailable.
        machine = _numbers(_PROC / "meminfo")
        supplies.append(Supply(machine["MemTotal"] * 1024, machine["MemAvailable"] * 1024))
    for name, lines in _MEMORY_FILES.items():
        for file in _cgroup_files("memory", name):
            with suppress(OSError, ValueError):
                if (limit := int(file.read_text())) < _NO_LIMIT:
                    used = _numbers(file.with_name("memory.stat"))
                    supplies.append(Supply(limit, limit - sum(used.get(line, 0) for line in lines)))
    return supplies


def processes() -> list[Supply]:
    """Return the limits on the number of processes and threads, such as systemd's TasksMax."""
    supplies = []
    for file in _cgroup_files("pids", "pids.max"):
        with suppress(OSError, ValueError):
            limit = int(file.read_text())
            supplies.append(Supply(limit, limit - int(file.with_name("pids.current").read_text())))
    return supplies


@cache
def _cgroup_files(controller: str, name: str) -> list[Path]:
    """Return the files of this name in the worker's cgroup and in those above it, whose limits apply too."""
    try:
        memberships = (_PROC / "self/cgroup").read_text().splitlines()
    except OSError:
        return []
    files = []
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            files += [_CGROUPS / controllers / folder / name for folder in (own, *own.parents)]
    return [file for file in files if os.access(file, os.R_OK)]


def _numbers(file: Path) -> dict[str, int]:
    return {name: int(number) for name, number in re.findall(r"^(\w+):? +(\d+)", file.read_text(), re.M)}
