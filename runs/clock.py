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


def from_sql(told: datetime | None) -> datetime:
    return told.astimezone(UTC) if told else datetime.now(UTC)  # SQLite runs in this process


def rfc3339(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")
