"""Whether any chore has work, in one statement. An idle loop does little else, so this is its whole cost."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from django.db import connection
from django.db.models import DateTimeField, QuerySet

from runs import clock


class Sign:
    """The first of these rows, by an indexed field. If that is a time, there is work from then on."""

    def __init__(self, rows: QuerySet[Any], field: str = "pk") -> None:
        self.first = rows.order_by(field).values_list(field)[:1]
        self.timed = field != "pk" and isinstance(rows.model._meta.get_field(field), DateTimeField)

    @cached_property
    def sql(self) -> tuple[str, Sequence[Any]]:
        sql, params = self.first.query.get_compiler(self.first.db).as_sql()
        return sql, params

    def due(self, value: Any, now: datetime) -> datetime | None:
        if value is None or not self.timed:
            return None if value is None else now
        time = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        return time if time.tzinfo else time.replace(tzinfo=UTC)  # SQLite keeps no offset


def read(signs: Sequence[Sign]) -> tuple[datetime, dict[Sign, datetime | None]]:
    """The time, and when each sign next promises work."""
    with connection.cursor() as cursor:
        columns = [clock.sql(), *(f"({sign.sql[0]})" for sign in signs)]
        cursor.execute(f"SELECT {', '.join(columns)}", [param for sign in signs for param in sign.sql[1]])
        told, *values = cursor.fetchone()
    now = clock.from_sql(told)
    return now, {sign: sign.due(value, now) for sign, value in zip(signs, values, strict=True)}
