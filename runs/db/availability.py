"""Whether the database can be used, and the words for why not."""

import logging
import signal
import sys
import time
from typing import Any

from django import db
from django.core.management.base import CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

from runs.db import disk

logger = logging.getLogger(__name__)

# InternalError is what a read-only standby gives, and a session that the server has ended.
OUTAGE_ERRORS = (db.OperationalError, db.InterfaceError, db.InternalError)
# Waiting cures none of these. libpq gives a failed connection no error code, only text.
_MISTAKES = ("authentication failed", "no password supplied", "does not exist", "pg_hba.conf", "invalid ")


class DatabaseUnavailable(CommandError):
    """The database cannot be used now, but waiting may cure that."""


def require_database(*, migrated: bool = True) -> None:
    try:
        connection.ensure_connection()
        if migrated and _lacks_migrations():
            raise CommandError(f"{_database()} lacks migrations. Apply them with `migrate`.")
    except db.Error as error:
        may_pass = disk.problem(error) or (
            connection.vendor != "sqlite"
            and isinstance(error, db.OperationalError)
            and not any(mistake in str(error) for mistake in _MISTAKES)
        )
        raise (DatabaseUnavailable if may_pass else CommandError)(describe_error(error)) from error


def wait_for_database() -> None:
    # Nothing is in hand yet, so a request to stop is met at once.
    stops = (signal.SIGTERM, signal.SIGINT)
    handlers: dict[signal.Signals, Any] = {}
    try:
        while True:
            try:
                require_database()
                break
            except DatabaseUnavailable as error:
                connection.close()
                if not handlers:
                    handlers = {stop: signal.signal(stop, lambda *_: sys.exit(0)) for stop in stops}
                    logger.warning("Waiting for the database. %s", error)
                time.sleep(0.5)
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    if handlers:
        logger.info("The database answers.")


def describe_error(error: db.Error) -> str:
    """One line that says which database failed and why."""
    cause = str(error).strip().partition("\n")[0]
    line = f"{_database()}: {' '.join(cause.split())}"
    return f"{line}. {why}" if (why := disk.problem(error)) else line


def _database() -> str:
    given = connection.settings_dict
    if connection.vendor == "sqlite":
        return f"Database {given['NAME']}"
    host = given["HOST"] or given["OPTIONS"].get("host") or "this machine"
    return f"Database {given['NAME']} on {host}" + (f" port {given['PORT']}" if given["PORT"] else "")


def _lacks_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def ping() -> None:
    """Read from a table, or raise the database's error. A query without a table may not touch the disk."""
    MigrationRecorder.Migration.objects.exists()
