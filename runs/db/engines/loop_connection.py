"""Give a scheduler or a worker a connection with Tickbook's timeouts, whatever engine the project has.

The project's settings are copied and never changed, so its tasks, requests and other threads keep theirs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.module_loading import import_string

from runs.db.engines import FAILS_FAST, READ_COMMITTED, SQLITE_OPTIONS

# These are imported by name, so that a process loads only its own driver.
_MIXINS = {
    "postgresql": "runs.db.engines.postgresql.GuardedPostgreSQL",
    "sqlite": "runs.db.engines.sqlite.GuardedSQLite",
}


def use_loop_connection() -> None:
    """Replace this thread's default connection with a guarded one to the same database."""
    original: Any = connections[DEFAULT_DB_ALIAS]
    if original.vendor not in _MIXINS:
        return
    if original.in_atomic_block or (original.vendor == "sqlite" and original.is_in_memory_db()):
        return  # Another connection would miss this one's data, as it would in a TestCase.
    mixin, engine = import_string(_MIXINS[original.vendor]), type(original)
    if not issubclass(engine, mixin):
        engine = type(engine.__name__, (mixin, engine), {})
    settings = {
        **original.settings_dict,
        "AUTOCOMMIT": True,
        "DISABLE_SERVER_SIDE_CURSORS": True,
        "OPTIONS": _options(original),
        FAILS_FAST: True,
    }
    original.close()
    connections[DEFAULT_DB_ALIAS] = engine(settings, DEFAULT_DB_ALIAS)


@contextmanager
def loop_connection() -> Iterator[None]:
    """Use a guarded connection inside the block, and then give the thread its earlier one back."""
    original = connections[DEFAULT_DB_ALIAS]
    use_loop_connection()
    try:
        yield
    finally:
        if connections[DEFAULT_DB_ALIAS] is not original:
            connections[DEFAULT_DB_ALIAS].close()
            connections[DEFAULT_DB_ALIAS] = original


def _options(original: BaseDatabaseWrapper) -> dict[str, Any]:
    options: dict[str, Any] = original.settings_dict["OPTIONS"]
    if original.vendor == "sqlite":
        return SQLITE_OPTIONS | options | {"transaction_mode": "IMMEDIATE"}
    # A loop keeps one connection, and must be able to drop it. Its locking is made for READ COMMITTED.
    return options | {"pool": False, "isolation_level": READ_COMMITTED}
