"""Check that the database can be used, wait until it can, and describe why it cannot."""

import logging
import signal
import sys
import time
from contextlib import suppress

from django import db
from django.core.management.base import CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

from runs.db import disk

logger = logging.getLogger(__name__)

# A read-only standby raises InternalError, and so does a session that the server has ended.
OUTAGE_ERRORS = (db.OperationalError, db.InterfaceError, db.InternalError)
# Waiting fixes none of these. libpq gives a failed connection no error code, only text.
_MISCONFIGURED = (
    "authentication failed",
    "no password supplied",
    "does not exist",
    "pg_hba.conf",
    "invalid ",
)


class DatabaseUnavailable(CommandError):
    """The database cannot be used now, but it may recover."""


def require_database(*, migrated: bool = True) -> None:
    """Connect and check the migrations. Raise DatabaseUnavailable if waiting may help, else CommandError."""
    try:
        connection.ensure_connection()
        if migrated and _lacks_migrations():
            raise CommandError(f"{_describe_database()} lacks migrations. Apply them with `migrate`.")
    except db.Error as error:
        temporary = disk.problem(error) or (
            connection.vendor != "sqlite"
            and isinstance(error, db.OperationalError)
            and not any(text in str(error) for text in _MISCONFIGURED)
        )
        raise (DatabaseUnavailable if temporary else CommandError)(describe_error(error)) from error


def wait_for_database() -> None:
    try:
        require_database()
        return
    except DatabaseUnavailable as error:
        # The process has no work yet, so a request to stop ends it at once.
        handlers = {n: signal.signal(n, lambda *_: sys.exit(0)) for n in (signal.SIGTERM, signal.SIGINT)}
        logger.warning("Waiting for the database. %s", error)
    try:
        while True:
            connection.close()
            time.sleep(0.5)
            with suppress(DatabaseUnavailable):
                require_database()
                break
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    logger.info("The database answers.")


def ping() -> None:
    """Read from a table, or raise the database's error. A query without a table may not touch the disk."""
    MigrationRecorder.Migration.objects.exists()


def describe_error(error: db.Error) -> str:
    cause = str(error).strip().partition("\n")[0]
    line = f"{_describe_database()}: {' '.join(cause.split())}"
    return f"{line}. {problem}" if (problem := disk.problem(error)) else line


def _describe_database() -> str:
    settings = connection.settings_dict
    if connection.vendor == "sqlite":
        return f"Database {settings['NAME']}"
    host = settings["HOST"] or settings["OPTIONS"].get("host") or "this machine"
    port = f" port {settings['PORT']}" if settings["PORT"] else ""
    return f"Database {settings['NAME']} on {host}{port}"


def _lacks_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
