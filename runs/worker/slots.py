"""How many runs a worker executes at once, and how many more it should claim."""

import math
import os
import re
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

from runs.protocol import ALL_KINDS, Capacity, SlotPool

# A few slots cannot fill a batch, so a worker also claims ahead as many runs as it has recently finished.
# Only quick runs count: a run that is claimed behind a slow one would only have to be handed back.
_RECENT_SECONDS = 0.25
_QUICK_SECONDS = 0.1
_MAX_AHEAD = 1000
_MAX_TASKS = 16  # Each is a process of 60 MB or more, and a container sees all the cores of its host.
_MAX_COMMANDS = 256
_SPARE_MEMORY_SHARE = 0.25
_MACHINE = Path("/proc/meminfo")
_CONTAINER = Path("/sys/fs/cgroup")


class Slots:
    def __init__(self, concurrency: int | None) -> None:
        """Share `concurrency` slots among all kinds of target. With None, give each kind its own."""
        cores = os.cpu_count() or 1
        defaults = {"http": 256, "command": max(16, cores), "python": min(max(4, cores), _MAX_TASKS)}
        self.shared = concurrency is not None
        self.by_kind = {kind: concurrency or default for kind, default in defaults.items()}
        self._min_commands = self.by_kind["command"]
        self._asked_at = math.inf
        self._used: Counter[str] = Counter()
        self._quick_ends = {kind: deque[float](maxlen=_MAX_AHEAD) for kind in self.by_kind}

    def add_command_slots(self, long_commands: int) -> None:
        """Add a slot for each long command, while memory allows, so that no other is missed behind them."""
        may_grow = long_commands and not self.shared and _has_spare_memory()
        wanted = min(self._min_commands + long_commands, _MAX_COMMANDS) if may_grow else 0
        self.by_kind["command"] = max(wanted, self._min_commands)

    def acquire(self, kind: str) -> bool:
        """Count one more run. Return whether a slot was free for it."""
        self._used[kind] += 1
        return self._used[kind] <= self.by_kind[kind]

    def release(self, kind: str) -> bool:
        """Count one run fewer. Return whether that left a slot free."""
        self._used[kind] -= 1
        return self._used[kind] < self.by_kind[kind]

    def note_finished(self, kind: str, began: float, ended: float) -> None:
        if ended - began < _QUICK_SECONDS:
            self._quick_ends[kind].append(ended)

    def capacity(self, now: float) -> dict[str, Capacity]:
        """Return how many runs of each kind to claim."""
        # All that has ended since the last poll is recent: batches matter most when the database is slow.
        since, self._asked_at = min(now - _RECENT_SECONDS, self._asked_at), now
        return {kind: self._capacity_for(kind, since) for kind in self.by_kind}

    def report(self) -> list[SlotPool]:
        if self.shared:
            size = self.by_kind["http"]
            return [SlotPool(ALL_KINDS, size, min(size, self._used.total()), 0, 0)]
        return [
            SlotPool(kind, size, min(size, self._used[kind]), 0, 0) for kind, size in self.by_kind.items()
        ]

    def _capacity_for(self, kind: str, since: float) -> Capacity:
        quick_ends = self._quick_ends[kind]
        while quick_ends and quick_ends[0] < since:
            quick_ends.popleft()
        used = self._used.total() if self.shared else self._used[kind]
        free = self.by_kind[kind] - used
        ahead = len(quick_ends) + min(free, 0) if used == self._used[kind] else 0
        return Capacity(max(free, 0), max(ahead, 0))


def _has_spare_memory() -> bool:
    """Return whether the machine, and the container if any, have memory to spare. If unknown, assume so."""
    shares = []
    with suppress(OSError):
        machine = _numbers(_MACHINE)
        shares.append(machine["MemAvailable"] / machine["MemTotal"])
    with suppress(OSError, ValueError):  # A container with no limit says "max".
        limit = int((_CONTAINER / "memory.max").read_text())
        used = _numbers(_CONTAINER / "memory.stat")
        shares.append(1 - (used["anon"] + used["shmem"]) / limit)
    return all(share >= _SPARE_MEMORY_SHARE for share in shares)


def _numbers(file: Path) -> dict[str, int]:
    return {name: int(number) for name, number in re.findall(r"^(\w+):? +(\d+)", file.read_text(), re.M)}
