"""Enforces TICKBOOK_COMMAND_MAX_MEMORY_MB by measuring each command's processes in /proc.

An rlimit would not do: it applies to each process alone, and counts address space that a JVM only reserves.
A cgroup would, but a container is rarely allowed to create one.
"""

import asyncio
import mmap
import time
from collections.abc import Sequence

from runs.conf import conf
from runs.executors.processes.table import ProcessInfo, ProcessTable
from runs.executors.processes.tree import ProcessTree, kill_trees

# The next check is due when a command that allocates this fast would reach the limit.
FASTEST_BYTES_PER_SECOND = 2 * 2**30
MIN_WAIT_SECONDS = 0.02
MAX_WAIT_SECONDS = 1.0
# Where there are thousands of processes, checks are spaced out to take at most this share of the time.
MAX_CPU_SHARE = 0.1


class MemoryLimit:
    """Kills a watched process tree that uses more memory than the limit."""

    def __init__(self) -> None:
        self.megabytes = conf.command_max_memory_mb
        self._killed: dict[ProcessTree, bool] = {}
        self._timer: asyncio.TimerHandle | None = None

    def watch(self, tree: ProcessTree) -> None:
        if self.megabytes:
            self._killed[tree] = False
            if self._timer is None:
                self._check_later(self.megabytes * 2**20)

    def release(self, tree: ProcessTree) -> bool:
        """Stop watching the tree, and return whether it was killed for its memory."""
        return self._killed.pop(tree, False)

    def _check_later(self, headroom: int, at_least: float = 0) -> None:
        seconds = min(headroom / FASTEST_BYTES_PER_SECOND, MAX_WAIT_SECONDS)
        seconds = max(seconds, MIN_WAIT_SECONDS, at_least)
        self._timer = asyncio.get_running_loop().call_later(seconds, self._check)

    def _check(self) -> None:
        self._timer = None
        if not self._killed:
            return
        started, limit, largest = time.thread_time(), self.megabytes * 2**20, 0
        table, too_large = ProcessTable.read(), []
        for tree in self._killed:
            members = tree.members(table)
            # Resident sizes are cheap to read, but count a shared page once for each process.
            used = sum(member.resident_pages for member in members) * mmap.PAGESIZE
            if used > limit:
                used = _unreclaimable_bytes(members)
            if used > limit:
                self._killed[tree] = True
                too_large.append(tree)
            largest = max(largest, used)
        kill_trees(too_large)
        self._check_later(limit - largest, (time.thread_time() - started) / MAX_CPU_SHARE)


def _unreclaimable_bytes(members: Sequence[ProcessInfo]) -> int:
    """Return the anonymous and shared memory of the processes, with each page counted once."""
    # Between vfork and exec a child reports its parent's memory, while the parent is in state D.
    vforking = {(member.pid, member.resident_pages) for member in members if member.state == b"D"}
    total = 0
    for member in members:
        if (member.parent, member.resident_pages) not in vforking:
            # smaps_rollup cannot be read if the process is another user's.
            proportional = _sum_fields(f"/proc/{member.pid}/smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:"))
            total += proportional or _sum_fields(f"/proc/{member.pid}/status", (b"RssAnon:", b"RssShmem:"))
    return total


def _sum_fields(path: str, names: tuple[bytes, ...]) -> int:
    try:
        with open(path, "rb") as file:
            return sum(int(line.split()[1]) for line in file if line.startswith(names)) * 1024
    except OSError:
        return 0
