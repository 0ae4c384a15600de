import time
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db import connection

from runs import secrets
from runs.formats.humanize import escape_controls
from runs.management.base import TickbookCommand
from scheduler_project.config import environment
from scheduler_project.database.moving import source
from scheduler_project.database.moving.copying import copy_all
from scheduler_project.database.moving.table import BATCH

_PROGRESS_SECONDS = 2


class Command(TickbookCommand):
    help = (
        "Copy a SQLite database into the empty, migrated PostgreSQL database of DATABASE_URL, and verify it. "
        "All or nothing. Stop every process first."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "file", metavar="FILE", help="The SQLite file, such as .tickbook/tickbook.sqlite3."
        )

    def prepare_database(self, options: dict[str, Any]) -> None:
        if "://" in options["file"]:  # Not quoted, since it may hold a password.
            raise CommandError("FILE is the path of the SQLite file. The destination goes in DATABASE_URL.")
        if connection.vendor != "postgresql":
            raise CommandError("Set DATABASE_URL to the PostgreSQL database that is to be filled.")
        super().prepare_database(options)

    def handle(self, *args: Any, file: str, verbosity: int, **options: Any) -> None:
        self._quiet, self._tell_at = not verbosity, 0.0
        with source.opened(environment.path(file)) as old:
            known = old.introspection.table_names()
            counts = copy_all(old, self._progress)
        for name in sorted({*known} - {*counts, "django_migrations"}):
            self.stderr.write(
                f"Warning: the table {escape_controls(name)} is not Tickbook's, and was left behind."
            )
        secrets.warn_if_locked()
        if verbosity:
            self.stdout.write("".join(f"{n:>13,}  {name}\n" for name, n in sorted(counts.items()) if n))
            self.stdout.write(
                f"Copied and verified {sum(counts.values()):,} rows. Now rename {escape_controls(file)}: "
                "a process that still used it would run every job a second time."
            )

    def _progress(self, stage: str, done: int, total: int) -> None:
        if total > BATCH and not self._quiet and (done == total or self._tell_at <= time.monotonic()):
            self._tell_at = time.monotonic() + _PROGRESS_SECONDS
            self.stderr.write(f"{stage}: {done:,} of {total:,}", style_func=str)
