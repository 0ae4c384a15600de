"""Find out whether the database accepts writes. With a full disk, or on a standby, reads still work."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from django import db

from runs.conf import conf
from runs.db import disk
from runs.db.transactions import bounded_atomic
from runs.models import Process

# A small write can fit into a page that is already there, while the disk has no room for a new one.
_BYTES = 64 * 1024
_LATE_SECONDS = 10  # Schedulers and workers write at least every 5 seconds.
_CACHE_SECONDS = 2


def check_writes() -> None:
    """Commit a write that needs room on the disk and leaves no row, or raise the database's error."""
    now = datetime.now(UTC)
    with bounded_atomic():
        Process.objects.create(
            name=f"write-check:{secrets.token_hex(8)}",
            queue_names=secrets.token_hex(_BYTES // 2),  # It is random, or PostgreSQL would compress it.
            started_at=now,
            seen_at=now,
        ).delete()


def disk_problem(behind: timedelta) -> str | None:
    """Return a sentence about the disk, if it is why the loops are so far `behind` with their writes.

    Anyone may ask for health, so this writes nothing while they keep up, and seldom while they do not.
    """
    if behind.total_seconds() < _LATE_SECONDS + conf.tick_seconds or db.connection.in_atomic_block:
        return None
    return _check_disk(time.monotonic() // _CACHE_SECONDS)


@lru_cache(maxsize=1)
def _check_disk(_period: float) -> str | None:
    """Try a write, and return any problem of the disk. The argument only expires the cache."""
    try:
        with _short_lock_wait():
            check_writes()
    except db.Error as error:
        return disk.problem(error)
    return None


@contextmanager
def _short_lock_wait() -> Iterator[None]:
    """Keep a health check from waiting behind a long writer on SQLite."""
    if db.connection.vendor != "sqlite":
        yield
        return
    with db.connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 250")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")
