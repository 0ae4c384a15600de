"""Tell a full disk from the database's other failures."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import db

FULL = "The database's disk is full."
# SQLite gives one code for a quota, a limit on file size and a failing device.
REFUSES_WRITES = "The database's disk refuses writes: it is full, over a quota, or failing."
_DISK_FULL_SQLSTATE = "53100"


def problem(error: BaseException | None) -> str | None:
    """Return a sentence that names the disk if it caused this Django database error, or else None.

    The sentence names no host or path, so anyone may read it.
    """
    cause: Any = error and error.__cause__
    if hasattr(cause, "sqlstate"):  # It is psycopg's. An error while connecting has no code, only text.
        if cause.sqlstate:
            return FULL if cause.sqlstate == _DISK_FULL_SQLSTATE else None
        return FULL if "No space left on device" in str(cause) else None
    match getattr(cause, "sqlite_errorcode", None):
        case sqlite3.SQLITE_FULL:
            return FULL
        case sqlite3.SQLITE_IOERR_WRITE | sqlite3.SQLITE_IOERR_SHMSIZE:
            return REFUSES_WRITES
    return None


@contextmanager
def skip_if_full() -> Iterator[None]:
    """Skip a bookkeeping write on a full disk, so that a request that only reads can go on."""
    try:
        yield
    except db.OperationalError as error:
        if not problem(error):
            raise
