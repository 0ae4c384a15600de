"""Finds the credentials in targets, which takes the event loop about a tenth of a second for a megabyte."""

import asyncio
import time
from collections import defaultdict, deque
from typing import Any

from runs.protocol import ClaimedRun
from runs.targets.redaction import values_to_mask

LARGE_SIZE = 16_000
_LARGE_KEPT = 8

_Scans = deque[tuple[dict[str, Any], list[str]]]


class TargetScans:
    def __init__(self) -> None:
        self._small: _Scans = deque(maxlen=1)
        self._large: _Scans = deque(maxlen=_LARGE_KEPT)
        self._team_locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def values_to_mask(self, run: ClaimedRun) -> list[str]:
        """Return the plain-text credentials in the run's target.

        A team's large targets go one by one. After each, other runs have the loop for as long as it took.
        """
        if run.target_size < LARGE_SIZE:
            return _scan(run.target, self._small)
        lock = self._team_locks[run.slot.team_id]
        await lock.acquire()
        began = time.monotonic()
        try:
            return _scan(run.target, self._large)
        finally:
            asyncio.get_running_loop().call_later(time.monotonic() - began, lock.release)


def _scan(target: dict[str, Any], recent: _Scans) -> list[str]:
    for scanned, values in recent:
        if scanned is target or scanned == target:
            return values
    values = values_to_mask(target)
    recent.appendleft((target, values))
    return values
