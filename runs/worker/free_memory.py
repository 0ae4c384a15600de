"""Checks whether the machine, and the container if there is one, have memory to spare."""

import re
from contextlib import suppress
from pathlib import Path

_SPARE_SHARE = 0.25
_MACHINE = Path("/proc/meminfo")
_CONTAINER = Path("/sys/fs/cgroup")


def is_plentiful() -> bool:
    """Return whether at least a quarter of the memory is free. Where the system does not say, assume so."""
    shares = []
    with suppress(OSError):
        machine = _numbers(_MACHINE)
        shares.append(machine["MemAvailable"] / machine["MemTotal"])
    with suppress(OSError, ValueError):  # A container with no limit says "max".
        limit = int((_CONTAINER / "memory.max").read_text())
        used = _numbers(_CONTAINER / "memory.stat")
        shares.append(1 - (used["anon"] + used["shmem"]) / limit)
    return all(share >= _SPARE_SHARE for share in shares)


def _numbers(file: Path) -> dict[str, int]:
    return {name: int(number) for name, number in re.findall(r"^(\w+):? +(\d+)", file.read_text(), re.M)}
