"""Read one table from either database, write it to PostgreSQL, and checksum it."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from hashlib import blake2b
from itertools import islice
from typing import Any

from django import db
from django.apps import apps
from django.core.management.base import CommandError
from django.db import connection, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.functions import Cast

from runs.formats.humanize import escape_controls

Row = Sequence[Any]

BATCH_SIZE = 2000


class Table:
    def __init__(self, model: type[models.Model]) -> None:
        self.model = model
        self.name = model._meta.db_table
        self.quoted = connection.ops.quote_name(self.name)
        self._fields = [field for field in model._meta.local_concrete_fields if not field.generated]

    def count(self, database: BaseDatabaseWrapper) -> int:
        return self.model._base_manager.using(database.alias).count()

    def batches(self, database: BaseDatabaseWrapper) -> Iterator[list[Row]]:
        """Yield all rows in batches, in no particular order."""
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
                reason = (
                    f"PostgreSQL refuses the row of {self.name} with {self._describe_key(rows[0])}: {cause}."
                )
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

    def _describe_key(self, row: Row) -> str:
        pairs = zip(self._fields, row, strict=True)
        return " and ".join(f"{f.column} {value}" for f, value in pairs if f in self.model._meta.pk_fields)


def tables() -> list[Table]:
    """Return the tables of all installed apps."""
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
