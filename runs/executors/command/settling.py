"""Tells when a new command has taken its memory, so that the free memory shows how many more fit.

A command has settled once all its processes wait and it has stopped growing. Its age alone would not do:
when many start at once, each may need seconds to allocate what it would take in a moment alone.
"""

import mmap
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runs.executors.processes.table import ProcessInfo, ProcessTable
from runs.executors.processes.tree import ProcessTree

MAX_SETTLING_SECONDS = 20.0  # A command that computes never waits.
CHECK_SECONDS = 0.05
QUICK_SECONDS = 0.5
MAX_CPU_SHARE = 0.2
OOM_SCORE_RAISE = 300  # The kernel then counts a process as larger by 30% of all memory.
_GROWTH_PAGES = 2**20 // mmap.PAGESIZE
_BUSY_STATES = (b"R", b"D")


@dataclass(slots=True)
class _Start:
    # A tree remembers sessions, whose ids may be reused in time. So this is not the tree that gets signals.
    tree: ProcessTree
    at: float  # monotonic
    idle_pages: int | None = None  # its size at the last check, if it was waiting then


class Settling:
    def __init__(self) -> None:
        self._starting: dict[int, _Start] = {}  # by run id
        self._settled: set[int] = set()
        self._check_at = self._quick_end_at = 0.0

    def watch(self, run_id: int, pid: int) -> None:
        self._starting[run_id] = _Start(ProcessTree(pid), time.monotonic())

    def release(self, run_id: int) -> None:
        if self._starting.pop(run_id, None):
            self._quick_end_at = time.monotonic()
        self._settled.discard(run_id)

    def count_settled(self) -> int:
        """Check the commands that are starting, if a check is due, and return how many have settled."""
        now = time.monotonic()
        # Among quick commands, a young one will most likely end too, and is not worth reading /proc for.
        age = QUICK_SECONDS if now < self._quick_end_at + CHECK_SECONDS else CHECK_SECONDS
        due = {run_id: start for run_id, start in self._starting.items() if start.at + age <= now}
        if due and self._check_at <= now:
            began, table = time.thread_time(), ProcessTable.read()
            for run_id, start in due.items():
                members = start.tree.members(table)
                if _has_stopped_growing(members, start) or start.at + MAX_SETTLING_SECONDS <= now:
                    del self._starting[run_id]
                    self._settled.add(run_id)
                    _raise_oom_score(members)
            self._check_at = now + max(CHECK_SECONDS, (time.thread_time() - began) / MAX_CPU_SHARE)
        return len(self._settled)


def _has_stopped_growing(members: Sequence[ProcessInfo], start: _Start) -> bool:
    """Return whether it has waited at two checks in a row without growing. A state is one thread's only."""
    before = start.idle_pages
    if any(member.state in _BUSY_STATES for member in members):
        start.idle_pages = None
        return False
    start.idle_pages = sum(member.resident_pages for member in members)
    return before is not None and start.idle_pages <= before + _GROWTH_PAGES


def _raise_oom_score(members: Sequence[ProcessInfo]) -> None:
    """Have the kernel kill these processes before the worker or a database, should they grow later on."""
    for member in members:
        with suppress(OSError):
            file = Path(f"/proc/{member.pid}/oom_score_adj")
            file.write_text(str(min(1000, int(file.read_text()) + OOM_SCORE_RAISE)))
