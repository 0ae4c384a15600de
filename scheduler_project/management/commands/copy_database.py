import time
from typing import Any

from django.core.management import CommandError, CommandParser

from runs.db import database_copy
from runs.db.database_copy import BATCH_SIZE
from runs.formats.humanize import escape_controls
from runs.management.base import TickbookCommand
from runs.secrets import decryption
from scheduler_project.config import parsers
from scheduler_project.database.copy_source import open_source

_PROGRESS_SECONDS = 2


class Command(TickbookCommand):
    help = (
        "Copy a SQLite database into the empty, migrated PostgreSQL database of DATABASE_URL, and verify it. "
        "All or nothing. Stop every process first."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", help="The SQLite file, as in .tickbook/tickbook.sqlite3.")

    def prepare_database(self, options: dict[str, Any]) -> None:
        if "://" in options["file"]:  # The message does not quote it, since it may hold a password.
            raise CommandError("FILE is the path of the SQLite file. The destination goes in DATABASE_URL.")
        database_copy.require_postgresql()
        super().prepare_database(options)

    def handle(self, *args: Any, file: str, verbosity: int, **options: Any) -> None:
        self._quiet, self._report_at = not verbosity, 0.0
        with open_source(parsers.path(file)) as source:
            source_tables = source.introspection.table_names()
            counts = database_copy.copy_all(source, self._report_progress)
        for name in map(escape_controls, sorted({*source_tables} - {*counts, "django_migrations"})):
            self.stderr.write(f"Warning: the table {name} is not Tickbook's, and was left behind.")
        decryption.warn_if_locked()
        if verbosity:
            self.stdout.write("".join(f"{n:>13,}  {name}\n" for name, n in sorted(counts.items()) if n))
            self.stdout.write(
                f"Copied and verified {sum(counts.values()):,} rows. Now rename {escape_controls(file)}: "
                "a process that still used it would run every job a second time."
            )

    def _report_progress(self, stage: str, done: int, total: int) -> None:
        if total > BATCH_SIZE and not self._quiet and (done == total or self._report_at <= time.monotonic()):
            self._report_at = time.monotonic() + _PROGRESS_SECONDS
            self.stderr.write(f"{stage}: {done:,} of {total:,}", style_func=str)
