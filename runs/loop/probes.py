"""Whether any chore has work, in one statement. An idle loop does little else, so this is its whole cost."""

import time
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from runs.db import clock
from runs.db.scan_cursor import ScanCursor
from runs.models.options import READABLE_RANGE


class WorkProbe:
    """There is work if there is any such row; or, given an indexed time, from the earliest of those on."""

    def __init__(self, rows: QuerySet[Any], field: str | None = None) -> None:
        self.timed, self.floor = field is not None, ScanCursor()
        if field:
            rows = rows.filter(
                **{f"{field}__gte": READABLE_RANGE[0]}
            )  # the last parameter: a floor takes its place
        self._first = rows.order_by(field or "pk").values_list(field or "pk")[:1]

    def sql(self, floor: datetime | None) -> tuple[str, Sequence[Any]]:
        sql, params = self._compiled
        return sql, [*params[:-1], connection.ops.adapt_datetimefield_value(floor)] if floor else params

    @cached_property
    def _compiled(self) -> tuple[str, Sequence[Any]]:
        sql, params = self._first.query.get_compiler(self._first.db).as_sql()
        return f"({sql})", params


def read(signs: Sequence[WorkProbe]) -> tuple[datetime, dict[WorkProbe, datetime | None]]:
    """The time, and when each sign next promises work."""
    floors = [sign.floor.get() for sign in signs]
    parts = [(clock.now_sql(), ()), *(sign.sql(floor) for sign, floor in zip(signs, floors, strict=True))]
    with connection.cursor() as cursor:
        began = time.monotonic()
        cursor.execute(f"SELECT {', '.join(sql for sql, _ in parts)}", [p for _, some in parts for p in some])
        told, *values = cursor.fetchone()
    took, now, dues = time.monotonic() - began, clock.from_sql(told), dict[WorkProbe, datetime | None]()
    for sign, floor, value in zip(signs, floors, values, strict=True):
        dues[sign] = value and (clock.from_sql(value) if sign.timed else now)
        if sign.timed:
            sign.floor.note(floor, took, dues[sign], now)
    return now, dues
