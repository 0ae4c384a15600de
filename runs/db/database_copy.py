"""Fill the default PostgreSQL database from a SQLite database, in one transaction."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from hashlib import blake2b
from itertools import islice
from typing import Any

from django import db
from django.apps import apps
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management.base import CommandError
from django.db import connection, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.functions import Cast

from runs.formats.humanize import escape_controls

Row = Sequence[Any]
Progress = Callable[[str, int, int], None]  # Receives a stage's name, the rows done, and the total.

BATCH_SIZE = 2000
# `migrate` fills these tables with its own ids. The source's rows replace them, as other rows refer to those.
_FILLED_BY_MIGRATE = (Permission, ContentType)


class Table:
    def __init__(self, model: type[models.Model]) -> None:
        self.model = model
        self.name = model._meta.db_table
        self.quoted = connection.ops.quote_name(self.name)
        self._fields = [field for field in model._meta.local_concrete_fields if not field.generated]

    def batches(self, database: BaseDatabaseWrapper) -> Iterator[list[Row]]:
        # JSON is read as text. Once decoded, its null could not be told from SQL's.
        columns = [
            Cast(field.attname, models.TextField()) if isinstance(field, models.JSONField) else field.attname
            for field in self._fields
        ]
        query = self.model._base_manager.order_by().values_list(*columns).query
        # This uses Django's undocumented compiler, because iterator() does not stream when server-side
        # cursors are disabled, as in our settings. Inside a transaction they are safe behind a pooler.
        rows = query.get_compiler(connection=database).results_iter(chunked_fetch=True, chunk_size=BATCH_SIZE)
        while batch := list(islice(rows, BATCH_SIZE)):
            yield batch

    def write(self, rows: Sequence[Row]) -> None:
        """Insert the rows. If PostgreSQL refuses one, as for a value too long, bisect to name that row."""
        columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in self._fields)
        try:
            with (
                transaction.atomic(),
                connection.cursor() as cursor,
                connection.wrap_database_errors,
                cursor.copy(f"COPY {self.quoted} ({columns}) FROM STDIN") as copy,
            ):
                for row in rows:
                    copy.write_row(row)
        except (db.DataError, db.IntegrityError) as error:
            if len(rows) == 1:
                cause = str(error).partition("\n")[0]
                reason = f"PostgreSQL refuses the row of {self.name} with {self._key(rows[0])}: {cause}."
                raise CommandError(f"{escape_controls(reason)} Nothing was copied.") from error
            self.write(rows[: len(rows) // 2])
            self.write(rows[len(rows) // 2 :])

    def checksum(self, rows: Sequence[Row]) -> int:
        """Return the sum of the rows' hashes, which does not depend on their order."""
        total = 0
        for row in rows:
            values = list(map(_comparable, self._fields, row))
            total += int.from_bytes(blake2b(ascii(values).encode(), digest_size=16).digest())
        return total

    def _key(self, row: Row) -> str:
        pairs = zip(self._fields, row, strict=True)
        return " and ".join(f"{f.column} {value}" for f, value in pairs if f in self.model._meta.pk_fields)


def tables() -> list[Table]:
    all_models = apps.get_models(include_auto_created=True)
    return [Table(model) for model in all_models if model._meta.managed and not model._meta.proxy]


def _comparable(field: "models.Field[Any, Any]", value: Any) -> Any:
    """Return the value in a form that is the same from both databases."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, memoryview):
        return bytes(value)
    if value is not None and isinstance(field, models.JSONField):
        # jsonb orders keys, and spells numbers, in its own way.
        decoded = json.loads(value, parse_float=Fraction, parse_int=Fraction)
        return json.dumps(decoded, sort_keys=True, default=repr)
    return value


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
    total = table.model._base_manager.using(source.alias).count()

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
