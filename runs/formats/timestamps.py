"""Times as programs read them."""

from datetime import UTC, datetime


def rfc3339(instant: datetime) -> str:
    """Return the time in UTC, as in 2027-03-14T07:00:00Z."""
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")
