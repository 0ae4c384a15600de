"""Repeat one query for each of many sets of values, such as "the first three runs of each of these teams".

PostgreSQL does it in one statement, with a lateral join. SQLite has none, and no round trip to save.

    first_three = Run.objects.filter(team_id=Given("team")).order_by("id").values_list("id")
    per_row.read(first_three, [{"team": 1, "limit": 3}, {"team": 2, "limit": 3}])
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db import connection, models
from django.db.models import QuerySet

from runs.db import bulk
from runs.db.bulk import TypedRow
from runs.db.transactions import for_update

Values = Mapping[str, Any]

_POSTGRESQL_TYPES = {int: "bigint", str: "text", datetime: "timestamptz"}


class Given(models.Expression):
    """Stands in a queryset for the integer, string or datetime of this name in each set of values."""

    def __init__(self, name: str) -> None:
        super().__init__(models.Field())
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return (f'given."{self.name}"', []) if connection.vendor == "postgresql" else ("%s", [self])


def read(queryset: QuerySet[Any, Any], given: Sequence[Values], total: int | None = None) -> list[Any]:
    """Return the tuples of a `values_list` for each set of values in turn, up to `total` in all.

    A value named "limit" is the most rows to return for its set.
    """
    if not given:
        return []
    # Django has no documented way to convert the rows of a query that it did not execute.
    compiler = queryset.query.get_compiler(connection=connection)
    sql, params = compiler.as_sql()
    fetch = _fetch_lateral if connection.vendor == "postgresql" else _fetch_each
    with connection.cursor() as cursor:
        return list(compiler.results_iter([fetch(cursor, sql, params, given, total)], tuple_expected=True))


def lock_available(
    queryset: QuerySet[Any, Any], given: Sequence[Values], total: int | None = None
) -> list[Any]:
    """Read as `read` does, but lock the rows, and pass over those that someone else holds."""
    return read(for_update(queryset, skip_locked=True), given, total)


def lock_available_rows(
    queryset: QuerySet[Any, Any], row: type[TypedRow], given: Sequence[Values], total: int | None = None
) -> list[TypedRow]:
    """Lock as `lock_available` does, and return the rows as instances of a NamedTuple class."""
    found = lock_available(queryset.values_list(*row._fields), given, total)
    return [tuple.__new__(row, values) for values in found]


def _postgresql_type(value: object) -> str:
    return next(name for python_type, name in _POSTGRESQL_TYPES.items() if isinstance(value, python_type))


def _sqlite_value(value: Any) -> Any:
    return connection.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value


def _fetch_lateral(
    cursor: Any, sql: str, params: Sequence[Any], given: Sequence[Values], total: int | None
) -> list[Any]:
    first = given[0]
    arrays = ", ".join(f"%s::{_postgresql_type(value)}[]" for value in first.values())
    names = ", ".join(f'"{name}"' for name in first)
    limit = ' LIMIT given."limit"' if "limit" in first else " OFFSET 0"  # Both keep the subquery as it is.
    bulk.use_c_loader(cursor)
    # The subquery depends on `given`, so the join can only be a loop over it, which stops at the last LIMIT.
    cursor.execute(
        f"SELECT found.* FROM unnest({arrays}) AS given({names}), LATERAL ({sql}{limit}) AS found LIMIT %s",
        [*([values[name] for values in given] for name in first), *params, total],
    )
    return list(cursor.fetchall())


def _fetch_each(
    cursor: Any, sql: str, params: Sequence[Any], given: Sequence[Values], total: int | None
) -> list[Any]:
    rows: list[Any] = []
    for values in given:
        limits = [int(limit) for limit in (values.get("limit"), total and total - len(rows)) if limit]
        filled = [
            _sqlite_value(values[param.name]) if isinstance(param, Given) else param for param in params
        ]
        rows += cursor.execute(f"{sql} LIMIT %s", [*filled, min(limits, default=-1)]).fetchall()
        if len(rows) == total:
            break
    return rows
