"""Fills the default database from another, in one transaction."""

from collections.abc import Iterator, Mapping

from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management.base import CommandError
from django.db import connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from jobs.importers.progress import ProgressCallback
from scheduler_project.database.moving.source import last_ids
from scheduler_project.database.moving.table import Row, Table, tables

# `migrate` fills these, with ids of its own. They give way to the source's, to which other rows refer.
_PREFILLED = (Permission, ContentType)


def copy_all(source: BaseDatabaseWrapper, progress: ProgressCallback) -> dict[str, int]:
    """Returns the number of rows in each table."""
    every = tables()
    with transaction.atomic():
        _clear(every)
        counts = {table.name: _copy(table, source, progress) for table in every}
        connection.check_constraints()
        given = last_ids(source)
        for table in every:
            _continue_ids(table, given)
            _execute(f"ANALYZE {table.quoted}")
    return counts


def _clear(every: list[Table]) -> None:
    # Held to the end, so that no process sees half of it, and a second copy finds the first one's rows.
    _execute("SET LOCAL lock_timeout = '5s'")
    _execute(f"LOCK TABLE {', '.join(table.quoted for table in every)}")
    for table in every:
        if table.model not in _PREFILLED and table.model._base_manager.exists():
            raise CommandError(
                f"The destination is not empty: {table.name} has rows. "
                "Give a new database on which nothing but `migrate` has run."
            )
    for model in _PREFILLED:
        _execute(f"DELETE FROM {Table(model).quoted}")


def _copy(table: Table, source: BaseDatabaseWrapper, progress: ProgressCallback) -> int:
    total = table.count(source)

    def batches(stage: str, database: BaseDatabaseWrapper) -> Iterator[list[Row]]:
        done = 0
        for batch in table.batches(database):
            yield batch
            done += len(batch)
            progress(f"{stage} {table.name}", done, total)

    sent = 0
    for batch in batches("Copying", source):
        table.write(batch)
        sent += table.checksum(batch)
    if sum(map(table.checksum, batches("Verifying", connection))) != sent:
        raise CommandError(f"PostgreSQL did not store {table.name} as it was given. Nothing was copied.")
    return total


def _continue_ids(table: Table, given: Mapping[str, int]) -> None:
    """Receivers, audit trails and links know the ids of rows that are gone, so none may come again."""
    with connection.cursor() as cursor:
        for sequence in connection.introspection.get_sequences(cursor, table.name):
            name, column = (connection.ops.quote_name(sequence[part]) for part in ("name", "column"))
            cursor.execute(f"SELECT coalesce(max({column}), 0) FROM {table.quoted}")
            last = max(cursor.fetchone()[0], given.get(table.name, 0))
            # Unlike setval(), this is undone with the transaction.
            cursor.execute(f"ALTER SEQUENCE {name} RESTART WITH {last + 1:d}")


def _execute(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)
