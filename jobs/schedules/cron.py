"""A cron pattern in a time zone. Clock changes follow Debian cron.

Within a span of one UTC offset, readings of the wall clock and instants map one to one, so the rules for a
change apply only where a span starts. Instants are compared as UTC seconds, never as local times.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from jobs.schedules.base import EARLIEST, Schedule, Stretch
from jobs.schedules.descriptions import describe
from jobs.schedules.pattern import Pattern
from jobs.schedules.utc_offsets import DAY, OffsetSpan, span_at

# A pattern may match only inside gaps, for ever. The rarest day that does come takes 40 years.
_HORIZON = 100 * 365 * DAY


@dataclass(frozen=True, slots=True)
class Cron(Schedule):
    pattern: Pattern
    zone: ZoneInfo

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.pattern.warnings

    def describe(self) -> str:
        return describe(self.pattern)

    def _first_from(self, start: datetime) -> datetime | None:
        return _search(self.pattern, self.zone, start)

    def _stretch(self, first: datetime, end: datetime) -> Stretch:
        pattern, count = self.pattern, 0
        instant = last = epoch_seconds(first)
        stop = epoch_seconds(end) + 1
        while instant < stop:
            span = span_at(self.zone, instant)
            low, high = _first_reading(pattern, span, instant), min(span.end, stop) + span.offset
            if made_up_reading(pattern, span, instant) is not None:
                count, last = count + 1, instant
                low += 1  # A match at the very end of the gap is the same fire time.
            if matches := pattern.count(low, high):
                count, last = count + matches, pattern.last_before(high) - span.offset
            instant = span.end
        return Stretch(first, datetime.fromtimestamp(last, UTC), count)


def epoch_seconds(instant: datetime) -> int:
    """Whole seconds since 1970, rounded down. A float timestamp loses microseconds in far years."""
    elapsed = instant - EARLIEST
    return elapsed.days * DAY + elapsed.seconds


def made_up_reading(pattern: Pattern, span: OffsetSpan, instant: int) -> int | None:
    """If a gap ends at this instant, the first reading in it for which the pattern fires now."""
    if instant == span.start and pattern.fixed_time and span.offset_before < span.offset:
        reading = pattern.first_from(instant + span.offset_before)
        if reading < instant + span.offset:
            return reading
    return None


def _first_reading(pattern: Pattern, span: OffsetSpan, instant: int) -> int:
    """The first reading that may fire from this instant on. A fixed time has had its turn in a repeat."""
    reading = instant + span.offset
    return max(reading, span.start + span.offset_before) if pattern.fixed_time else reading


@lru_cache(maxsize=32768)  # Jobs that are due together mostly ask the same question.
def _search(pattern: Pattern, zone: ZoneInfo, start: datetime) -> datetime | None:
    instant = epoch_seconds(start) + (start.microsecond > 0)
    horizon = instant + _HORIZON
    while instant < horizon:
        span = span_at(zone, instant)
        if made_up_reading(pattern, span, instant) is not None:
            return datetime.fromtimestamp(instant, UTC)
        found = pattern.first_from(_first_reading(pattern, span, instant)) - span.offset
        if found < span.end:
            return datetime.fromtimestamp(found, UTC)
        instant = span.end
    return None
