"""How the console writes times, lengths of time, counts, states and output."""

import re
from datetime import UTC, datetime, tzinfo

from django import template
from django.utils.html import format_html

from runs.formats.humanize import format_time, minus, relative, span
from runs.formats.timestamps import rfc3339

_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")

register = template.Library()
register.filter(span)
register.filter(relative)
register.filter(minus)


@register.filter
def when(instant: datetime | None, zone: tzinfo | None = None) -> str:
    """The time with its zone. The exact instant in UTC is its tooltip."""
    return _time(instant, format_time(instant, zone or UTC)) if instant else ""


@register.filter
def ago(instant: datetime, now: datetime) -> str:
    """`relative`, with the exact instant in UTC as its tooltip."""
    return _time(instant, relative(instant, now))


@register.filter
def amount(count: int) -> str:
    """Grouped as in the sentences around it, whatever the project's locale."""
    return f"{count:,}"


@register.filter
def badge(state: str) -> str:
    return format_html('<span class="badge {}">{}</span>', state, state.replace("_", " ").capitalize())


@register.filter
def plain(output: str) -> str:
    """Without the codes that colour it on a terminal."""
    return _TERMINAL_CODE.sub("", output)


def _time(instant: datetime, text: str) -> str:
    return format_html('<time datetime="{0}" title="{0}">{1}</time>', rfc3339(instant), text)
