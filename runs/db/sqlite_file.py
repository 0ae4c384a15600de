"""Settings of the SQLite file that the ORM cannot reach."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import connection


def path() -> Path | None:
    """Return the default database's file, or None if it is not SQLite."""
    return Path(connection.settings_dict["NAME"]) if connection.vendor == "sqlite" else None


def enable_wal() -> None:
    """Switch to WAL mode, which the file keeps for every later connection."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA journal_mode = WAL")


@contextmanager
def short_lock_wait() -> Iterator[None]:
    """Wait only briefly for SQLite's write lock inside the block. This does nothing on PostgreSQL."""
    if not path():
        yield
        return
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 250")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")
