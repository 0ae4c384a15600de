"""Cuts a zone's time line into spans with one UTC offset each. Instants are whole seconds since 1970."""

from bisect import bisect_left
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY = 86400
_BLOCK = 360 * DAY
# zoneinfo does not list its transitions, so they are found by probing. Since 1970 no zone has changed
# its offset twice within this time, nor by as much.
_PROBE = 2 * DAY


class OffsetSpan(NamedTuple):
    start: int
    end: int  # Exclusive.
    offset: int
    offset_before: int  # Smaller after a gap, larger in a repeat, equal where no change began the span.


def span_at(zone: ZoneInfo, instant: int) -> OffsetSpan:
    """Return the span that holds the instant. If a clock change still affects it, the span starts there."""
    for span in _spans(zone, instant // _BLOCK):
        if instant < span.end:
            break
    return span


@lru_cache(maxsize=8192)
def _spans(zone: ZoneInfo, block: int) -> tuple[OffsetSpan, ...]:
    # Begin one probe early, to see a change whose repeated hour runs into this block.
    start, end = block * _BLOCK - _PROBE, (block + 1) * _BLOCK
    offset = before = _offset(zone, start)
    spans = []
    for probe in range(start + _PROBE, end + 1, _PROBE):
        if (new := _offset(zone, probe)) != offset:
            change = _change_before(zone, probe, new)
            spans.append(OffsetSpan(start, change, offset, before))
            start, offset, before = change, new, offset
    return (*spans, OffsetSpan(start, end, offset, before))


def _change_before(zone: ZoneInfo, probe: int, offset: int) -> int:
    seconds = range(probe - _PROBE, probe + 1)
    return seconds[bisect_left(seconds, True, key=lambda second: _offset(zone, second) == offset)]


def _offset(zone: ZoneInfo, instant: int) -> int:
    offset = datetime.fromtimestamp(instant, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0
