"""How the console writes times, lengths of time and states."""

from datetime import UTC, datetime, timedelta, tzinfo

from django import template
from django.utils.html import format_html

from runs.clock import rfc3339
from runs.words import span

register = template.Library()
register.filter(span)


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
def relative(instant: datetime | None, now: datetime) -> str:
    if not instant:
        return ""
    seconds = round((instant - now).total_seconds())
    if not seconds:
        return "now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"


@register.filter
def ago(instant: datetime, now: datetime) -> str:
    """`relative`, with the exact instant in UTC as its tooltip."""
    return format_html(
        '<time datetime="{0}" title="{0}">{1}</time>', rfc3339(instant), relative(instant, now)
    )


@register.filter
def minus(later: datetime | None, earlier: datetime | None) -> timedelta | None:
    return later - earlier if later and earlier else None


@register.filter
def badge(state: str) -> str:
    return format_html('<span class="badge {}">{}</span>', state, state.replace("_", " ").capitalize())
