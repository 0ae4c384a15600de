"""Fill the default PostgreSQL database from a SQLite database, in one transaction."""

from collections.abc import Callable, Iterator

from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management.base import CommandError
from django.db import connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from runs.db.table_copy import Row, Table, tables

Progress = Callable[[str, int, int], None]  # Receives a stage's name, the rows done, and the total.

# `migrate` fills these tables with its own ids. The source's rows replace them, as other rows refer to those.
_FILLED_BY_MIGRATE = (Permission, ContentType)


def require_postgresql() -> None:
    if connection.vendor != "postgresql":
        raise CommandError("Set DATABASE_URL to the PostgreSQL database that is to be filled.")


def copy_all(source: BaseDatabaseWrapper, progress: Progress) -> dict[str, int]:
    """Copy and verify every table, and return the number of rows in each."""
    all_tables = tables()
    with transaction.atomic():
        _lock_and_clear(all_tables)
        counts = {table.name: _copy(table, source, progress) for table in all_tables}
        connection.check_constraints()
        with source.cursor() as cursor:
            cursor.execute("SELECT name, max(seq) FROM sqlite_sequence GROUP BY name")
            last_ids = dict(cursor.fetchall())
        for table in all_tables:
            _restart_sequences(table, last_ids.get(table.name, 0))
            _execute(f"ANALYZE {table.quoted}")
    return counts


def _lock_and_clear(all_tables: list[Table]) -> None:
    # With these locks, no process sees half a copy, and a second copy finds the first one's rows.
    _execute("SET LOCAL lock_timeout = '5s'")
    _execute(f"LOCK TABLE {', '.join(table.quoted for table in all_tables)}")
    for table in all_tables:
        if table.model not in _FILLED_BY_MIGRATE and table.model._base_manager.exists():
            raise CommandError(
                f"The destination is not empty: {table.name} has rows. "
                "Give a new database on which nothing but `migrate` has run."
            )
    for model in _FILLED_BY_MIGRATE:
        _execute(f"DELETE FROM {Table(model).quoted}")


def _copy(table: Table, source: BaseDatabaseWrapper, progress: Progress) -> int:
    """Copy one table, read it back to compare checksums, and return its number of rows."""
    total = table.count(source)

    def batches(stage: str, database: BaseDatabaseWrapper) -> Iterator[list[Row]]:
        done = 0
        for batch in table.batches(database):
            yield batch
            done += len(batch)
            progress(f"{stage} {table.name}", done, total)

    checksum = 0
    for batch in batches("Copying", source):
        table.write(batch)
        checksum += table.checksum(batch)
    if sum(map(table.checksum, batches("Verifying", connection))) != checksum:
        raise CommandError(f"PostgreSQL did not store {table.name} as it was given. Nothing was copied.")
    return total


def _restart_sequences(table: Table, last_id: int) -> None:
    """Continue after the last id that the source gave. Receivers and links still know deleted rows' ids."""
    with connection.cursor() as cursor:
        for sequence in connection.introspection.get_sequences(cursor, table.name):
            name, column = (connection.ops.quote_name(sequence[part]) for part in ("name", "column"))
            cursor.execute(f"SELECT coalesce(max({column}), 0) FROM {table.quoted}")
            last = max(cursor.fetchone()[0], last_id)
            # Unlike setval(), this is rolled back with the transaction.
            cursor.execute(f"ALTER SEQUENCE {name} RESTART WITH {last + 1:d}")


def _execute(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)
