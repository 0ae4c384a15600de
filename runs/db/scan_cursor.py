"""Getting past the dead entries at the head of an index.

While some old transaction is open, PostgreSQL must keep each finished row's entries, and a look at the head
of a queue visits them all. So once such a look has been slow, the next ones begin near where it found the
head. A row that lands further back than that waits for the next full look.
"""

import time
from datetime import datetime, timedelta

_SLOW = 0.03
_MARGIN = timedelta(seconds=5)  # for late commits, and rows that a peer had locked
SPARING = 10  # a slow look is not repeated for this many times as long as it took


class ScanCursor:
    def __init__(self) -> None:
        self._value: datetime | None = None
        self._until = 0.0

    def get(self) -> datetime | None:
        """Where a look may begin. None, as always in a healthy database, is the very start."""
        return self._value if time.monotonic() < self._until else None

    @staticmethod
    def is_slow(took: float) -> bool:
        return took > _SLOW

    def note(self, began_at: datetime | None, took: float, head: datetime | None, now: datetime) -> None:
        self._value = min(head or now, now) - _MARGIN
        if began_at is None and self.is_slow(took):
            self._until = time.monotonic() + SPARING * took
