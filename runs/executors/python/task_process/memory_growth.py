"""Detects when a task process has grown by more than TICKBOOK_TASK_MAX_MEMORY_MB."""

import gc
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_MB = 1024 * 1024
_STATM = "/proc/self/statm"


class MemoryGrowthLimit:
    def __init__(self, megabytes: int) -> None:
        self.megabytes = megabytes  # 0 is no limit
        self._statm = os.open(_STATM, os.O_RDONLY) if os.path.exists(_STATM) else None
        self._limit = self._resident_bytes() + megabytes * _MB

    @contextmanager
    def not_counting(self) -> Iterator[None]:
        """Leave out growth that a new process would repeat, such as the import of a task's module."""
        before = self._resident_bytes()
        yield
        self._limit += max(0, self._resident_bytes() - before)

    def is_exceeded(self) -> bool:
        if not self.megabytes or self._resident_bytes() <= self._limit:
            return False
        gc.collect()
        return self._resident_bytes() > self._limit

    def _resident_bytes(self) -> int:
        if self._statm is not None:
            return int(os.pread(self._statm, 100, 0).split()[1]) * resource.getpagesize()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024
