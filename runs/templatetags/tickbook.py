"""How the console writes times, lengths of time and states."""

from datetime import UTC, datetime, timedelta, tzinfo

from django import template
from django.utils.html import format_html

from runs.clock import rfc3339

register = template.Library()


@register.filter
def when(instant: datetime | None, zone: tzinfo | None = None) -> str:
    """The time with its zone. The exact instant in UTC is its tooltip."""
    if not instant:
        return ""
    local = instant.astimezone(zone or UTC)
    name = local.tzname() or ""
    return format_html(
        '<time datetime="{0}" title="{0}">{1} {2}</time>',
        rfc3339(instant),
        f"{local:%Y-%m-%d %H:%M:%S}",
        name if name.isalpha() else f"UTC{name}",  # Many zones have only a number, such as +04.
    )


@register.filter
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


@register.filter
def relative(instant: datetime | None, now: datetime) -> str:
    if not instant:
        return ""
    seconds = round((instant - now).total_seconds())
    if not seconds:
        return "now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"


@register.filter
def minus(later: datetime | None, earlier: datetime | None) -> timedelta | None:
    return later - earlier if later and earlier else None


@register.filter
def badge(state: str) -> str:
    return format_html('<span class="badge {}">{}</span>', state, state.replace("_", " ").capitalize())
