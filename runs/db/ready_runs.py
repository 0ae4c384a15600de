"""Skip scans of the two indexes of ready runs: one lookup for each distinct value, however many runs have it.

The ORM cannot express them, and workers repeat them many times a second.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection

from runs.db import clock
from runs.models import Run
from runs.models.states import Stage

# The columns that follow the group's in each index, all descending. Then come `due_at` and `id`.
BY_PRIORITY = ("priority", "team_id")
BY_TEAM = ("team_id", "host", "priority")

_TABLE = Run._meta.db_table
_READY = f"stage = '{Stage.READY}'"


class ReadyGroup(NamedTuple):
    """The ready runs of one queue, kind of target and lane."""

    queue: str
    kind: str
    lane: int


class Head(NamedTuple):
    """The first ready run among those that agree in an index's leading columns."""

    priority: int
    team_id: int
    host: str
    id: int
    due_at: datetime
    miss_at: datetime | None


def groups(since: datetime | None = None) -> list[ReadyGroup]:
    """Return each queue, kind and lane that has ready runs. Ignore the runs that were due before `since`."""
    where, params = _due_since(since)
    select, order = f"SELECT queue, kind, lane FROM {_TABLE} WHERE {where}", "ORDER BY 1, 2, 3 LIMIT 1"
    found, rows = [], _fetch(f"{select} {order}", params)
    while rows:
        found.append(ReadyGroup(*rows[0]))
        rows = _fetch(f"{select} AND (queue, kind, lane) > (%s, %s, %s) {order}", [*params, *rows[0]])
    return found


def heads(
    group: ReadyGroup,
    index: Sequence[str],
    limit: int,
    *,
    first: int | None = None,
    below: int | str | None = None,
    since: datetime | None = None,
) -> list[Head]:
    """Return up to `limit` heads in the index's order, one for each pair of values of its first two columns.

    `first` fixes the first column. The scan begins `below` this value of the first column that is not fixed.
    """
    where, params = _due_since(since)
    where, params = f"{where} AND queue = %s AND kind = %s AND lane = %s", [*params, *group]
    varying = index[:2]
    if first is not None:
        where, params, varying = f"{where} AND {index[0]} = %s", [*params, first], index[1:2]
    start, start_params = (f"AND {varying[0]} < %s", [below]) if below is not None else ("", [])
    order = f"ORDER BY {', '.join(f'{column} DESC' for column in index)}, due_at, id LIMIT 1"
    columns = ", ".join(Head._fields)
    after = f"({', '.join(varying)}) < ({', '.join(f'head.{column}' for column in varying)})"
    if connection.vendor == "postgresql":
        following = f"LATERAL (SELECT {columns} FROM {_TABLE} WHERE {where} AND {after} {order}) AS run"
    else:
        # SQLite would step through a pair's runs to pass it, so each column gets a lookup of its own.
        steps = [f"{varying[-1]} < head.{varying[-1]}"]
        if len(varying) > 1:
            steps = [f"{index[0]} = head.{index[0]} AND {steps[0]}", f"{index[0]} < head.{index[0]}"]
        lookups = ", ".join(f"(SELECT id FROM {_TABLE} WHERE {where} AND {step} {order})" for step in steps)
        following = f"{_TABLE} AS run WHERE run.id = coalesce({lookups}, NULL)"
    rows = _fetch(
        "WITH RECURSIVE head AS ("
        f" SELECT * FROM (SELECT {columns} FROM {_TABLE} WHERE {where} {start} {order}) AS run"
        f" UNION ALL SELECT {', '.join(f'run.{name}' for name in Head._fields)} FROM head, {following})"
        " SELECT * FROM head LIMIT %s",
        [*params, *start_params, *params * following.count(where), limit],
    )
    return [Head(*row[:4], clock.from_sql(row[4]), row[5] and clock.from_sql(row[5])) for row in rows]


def _due_since(since: datetime | None) -> tuple[str, list[Any]]:
    if since is None:
        return _READY, []
    return f"{_READY} AND due_at >= %s", [connection.ops.adapt_datetimefield_value(since)]


def _fetch(sql: str, params: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return list(cursor.fetchall())
