"""Skip the dead entries at the head of an index.

While an old transaction is open, PostgreSQL must keep the index entries of finished rows, and a scan for the
head of a queue visits them all. So while full scans are slow, most scans start near the last head found.
A row that is inserted before that position waits for the next full scan.
"""

import time
from datetime import datetime, timedelta

_SLOW_SECONDS = 0.03
_MARGIN = timedelta(seconds=5)  # This allows for late commits, and for rows that a peer had locked.
REST_FACTOR = 10  # A costly scan is not repeated for this many times as long as it took.


class ScanCursor:
    def __init__(self) -> None:
        self._position: datetime | None = None
        self._expires_at = 0.0  # monotonic
        self._last_full_scan = 0.0  # in seconds

    def get(self) -> datetime | None:
        """Return where to start, or None for a full scan. In a healthy database it is always None."""
        return self._position if self.in_use else None

    @property
    def in_use(self) -> bool:
        return time.monotonic() < self._expires_at

    def note_scan(self, since: datetime | None, took: float) -> None:
        """Record that a scan from `since` took so many seconds. If the cursor is then in use, call `move`."""
        if since is None:
            # One slow scan may only have met a lock or a frozen machine, so the quicker of two counts.
            cost, self._last_full_scan = min(took, self._last_full_scan), took
            if cost > _SLOW_SECONDS:
                self._expires_at = time.monotonic() + REST_FACTOR * cost

    def move(self, head: datetime | None, now: datetime) -> None:
        """Record that a scan found `head` as the first live entry."""
        self._position = min(head or now, now) - _MARGIN
