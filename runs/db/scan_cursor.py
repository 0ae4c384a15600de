"""Skip the dead entries at the head of an index.

While an old transaction is open, PostgreSQL must keep the index entries of finished rows, and a scan for the
head of a queue visits them all. So after a slow scan, the next ones start near the head that it found.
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

    def get(self) -> datetime | None:
        """Return where to start, or None for a full scan. In a healthy database it is always None."""
        return self._position if time.monotonic() < self._expires_at else None

    @staticmethod
    def is_slow(took: float) -> bool:
        return took > _SLOW_SECONDS

    def update(self, since: datetime | None, took: float, head: datetime | None, now: datetime) -> None:
        """Record that a scan from `since` took so many seconds, and found `head` as the first live entry."""
        self._position = min(head or now, now) - _MARGIN
        if since is None and self.is_slow(took):
            self._expires_at = time.monotonic() + REST_FACTOR * took
