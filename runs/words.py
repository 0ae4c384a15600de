"""Times and lengths of time, as people read them."""

from datetime import datetime, timedelta, tzinfo


def clock_time(instant: datetime, zone: tzinfo) -> str:
    local = instant.astimezone(zone)
    name = local.tzname() or ""  # Many zones have only a number, such as +04.
    return f"{local:%Y-%m-%d %H:%M:%S} {name if name.isalpha() else f'UTC{name}'}"


def relative(instant: datetime | None, now: datetime) -> str:
    if not instant:
        return ""
    seconds = round((instant - now).total_seconds())
    if not seconds:
        return "now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"


def span(length: timedelta | float | None) -> str:
    if length is None:
        return ""
    seconds = max(length.total_seconds() if isinstance(length, timedelta) else length, 0)
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count:,} {unit}" for count, unit in parts[first : first + 2] if count)
