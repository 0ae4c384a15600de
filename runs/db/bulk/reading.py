"""Reading batches of rows, and finding them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import psycopg
from django.db import connection, models
from django.db.models.query import NamedValuesListIterable
from django.db.models.utils import create_namedtuple_class
from psycopg.pq import Format

_TIMESTAMPTZ = psycopg.adapters.types["timestamptz"].oid
_LOAD_IN_C: Any = psycopg.adapters.get_loader(_TIMESTAMPTZ, Format.TEXT)


def read(rows: models.QuerySet[Any, Any]) -> list[Any]:
    """`list(rows)`. Django parses each timestamp in Python, which took a third of a batch's time."""
    internals: Any = rows
    if connection.vendor != "postgresql" or internals._iterable_class is not NamedValuesListIterable:
        return list(rows)
    sql, params = rows.query.get_compiler(rows.db).as_sql()
    with connection.cursor() as cursor:
        cursor.adapters.register_loader(_TIMESTAMPTZ, _LOAD_IN_C)
        cursor.execute(sql, params)
        row, new = create_namedtuple_class(*internals._fields), tuple.__new__
        return [new(row, values) for values in cursor.fetchall()]


def groups(
    model: type[models.Model],
    condition: str,
    by: Sequence[str],
    params: Sequence[Any] = (),
    then_by: Sequence[str] = (),
) -> Iterator[tuple[Any, ...]]:
    """Each distinct `by` in a partial index that begins with it, at one probe each, however many rows.

    `condition` is SQL, and includes the index's own. `then_by` is SQL for the index's further columns:
    the last of them is added, from each group's first row.
    """
    keys = ", ".join(map(connection.ops.quote_name, by))
    table = connection.ops.quote_name(model._meta.db_table)
    select = f"SELECT {', '.join([keys, *then_by[-1:]])} FROM {table} WHERE {condition}"
    order = f" ORDER BY {', '.join([keys, *then_by])} LIMIT 1"
    beyond = f" AND ({keys}) > ({', '.join(['%s'] * len(by))})"
    row: tuple[Any, ...] | None = ()
    while row is not None:
        with connection.cursor() as cursor:
            cursor.execute(select + (beyond if row else "") + order, [*params, *row[: len(by)]])
            row = cursor.fetchone()
        if row:
            yield row


def among_sql(column: str, ids: Iterable[int]) -> tuple[str, str]:
    """`column IN ids`, with the ids as its one parameter however many they are."""
    listed = ",".join(map(str, ids))
    if connection.vendor == "postgresql":
        return f"{column} = ANY(%s::bigint[])", f"{{{listed}}}"
    return f"{column} IN (SELECT value FROM json_each(%s))", f"[{listed}]"


class IdIn(models.Func):
    """The same, for filter()."""

    output_field = models.BooleanField()

    def __init__(self, column: str, ids: Iterable[int]) -> None:
        super().__init__(models.F(column))
        self.ids = tuple(ids)

    def as_sql(self, compiler: Any, *args: Any, **context: Any) -> tuple[str, Any]:
        sql, listed = among_sql(compiler.compile(self.source_expressions[0])[0], self.ids)
        return sql, [listed]
