"""The lock that a foreign key takes: many transactions can hold it at once, and it stops only a delete."""

from typing import Any

from django.db import connection
from django.db.models import QuerySet

from runs.db.queries import to_sql


def protect_available(rows: QuerySet[Any, Any]) -> list[tuple[Any, ...]]:
    """Keep the rows from being deleted until this transaction ends, and return their unconverted values.

    A row that `lock_for_delete` holds is left out. On SQLite the transaction holds the only write lock.
    """
    sql, params = to_sql(rows)
    with connection.cursor() as cursor:
        cursor.execute(
            f"{sql} FOR KEY SHARE SKIP LOCKED" if connection.vendor == "postgresql" else sql, params
        )
        return list(cursor.fetchall())


def lock_for_delete(rows: QuerySet[Any]) -> set[int]:
    """Lock the rows that nobody protects or holds, and return their ids."""
    return set(rows.select_for_update(skip_locked=True).values_list("pk", flat=True))
