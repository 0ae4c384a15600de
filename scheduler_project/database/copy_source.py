"""Open the SQLite database that `copy_database` reads, and check that it is safe to copy."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from django import db
from django.core.management.base import CommandError
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.recorder import MigrationRecorder
from django.db.utils import ConnectionHandler

from runs.formats.humanize import escape_controls
from runs.loop import presence
from scheduler_project.database import url

_ALIAS = "source"


@contextmanager
def open_source(file: Path) -> Iterator[BaseDatabaseWrapper]:
    """Yield a connection that holds the file's write lock, so that nothing changes. Nothing is written."""
    settings = url.sqlite(file)
    source = connections[_ALIAS] = ConnectionHandler({"default": settings, _ALIAS: settings})[_ALIAS]
    try:
        with transaction.atomic(_ALIAS):
            _require_same_migrations(source, file)
            _require_no_live_process(file)
            yield source
    except db.Error as error:
        if not isinstance(error.__cause__, sqlite3.Error):
            raise
        reason = error if file.exists() else "there is no such file"
        raise CommandError(escape_controls(f"Database {file}: {reason}.")) from error
    finally:
        source.close()
        del connections[_ALIAS]


def _require_same_migrations(source: BaseDatabaseWrapper, file: Path) -> None:
    old, new = (set(MigrationRecorder(each).applied_migrations()) for each in (source, db.connection))
    if not old:
        raise CommandError(f"{file} is not a Tickbook database.")
    if new - old:
        raise CommandError(
            f"{file} lacks migrations. Run `migrate` on it first, without the new DATABASE_URL."
        )
    if old - new:
        migration = escape_controls(".".join(min(old - new)))
        raise CommandError(
            f"{file} has the migration {migration}, which the destination lacks. "
            "Use the same version of Tickbook, and the same apps, for both."
        )


def _require_no_live_process(file: Path) -> None:
    if process := presence.live(datetime.now(UTC)).using(_ALIAS).first():
        seconds = presence.silence_limit().total_seconds()
        raise CommandError(
            f"{file} is in use by the {process.role} {escape_controls(process.name)}. Stop every process. "
            f"One that was killed, or that cron started, counts for {seconds:g} s more."
        )
