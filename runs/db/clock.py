"""There is one clock, the database's. A step reads it once and passes it on as `now`."""

from datetime import UTC, datetime

from django.db import connection


def now() -> datetime:
    if connection.vendor != "postgresql":
        return from_sql(None)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {sql()}")
        return from_sql(cursor.fetchone()[0])


def sql() -> str:
    """A column that tells the time, for a statement that is sent anyway."""
    return "clock_timestamp()" if connection.vendor == "postgresql" else "NULL"


def from_sql(told: datetime | str | None) -> datetime:
    """That column, or any time as a plain cursor gives it."""
    if told is None:
        return datetime.now(UTC)  # SQLite runs in this process
    instant = datetime.fromisoformat(told) if isinstance(told, str) else told
    return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)


def rfc3339(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")
