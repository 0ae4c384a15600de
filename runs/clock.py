"""There is one clock, the database's. A step reads it once and passes it on as `now`."""

from datetime import UTC, datetime

from django.db import connection


def now() -> datetime:
    if connection.vendor != "postgresql":
        return datetime.now(UTC)  # SQLite runs in this process
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        instant: datetime = cursor.fetchone()[0]
    return instant.astimezone(UTC)


def rfc3339(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")
