"""A cron schedule: a pattern in a time zone.

Clock changes follow Debian cron. A fixed time fires once at the end of a gap that skips it, and only once in
a repeated hour. croniter's own search gets both wrong, and can count only by iterating.

While the UTC offset stays the same, wall times and instants map one to one, so those rules apply only where
an offset span starts. Instants are compared as UTC seconds, never as local times.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from jobs.schedules.base import EARLIEST, FireTimeRange, Schedule
from jobs.schedules.cron_pattern import Pattern
from jobs.schedules.descriptions import describe
from jobs.schedules.utc_offsets import DAY, OffsetSpan, span_at

# The search is bounded because a pattern may match only inside gaps. The rarest real day takes 40 years.
_SEARCH_SECONDS = 100 * 365 * DAY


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

    def _summarize(self, first: datetime, end: datetime) -> FireTimeRange:
        pattern, count = self.pattern, 0
        instant = last = epoch_seconds(first)
        stop = epoch_seconds(end) + 1
        while instant < stop:
            span = span_at(self.zone, instant)
            low, high = _first_wall_time(pattern, span, instant), min(span.end, stop) + span.offset
            if match_in_gap(pattern, span, instant) is not None:
                count, last = count + 1, instant
                low += 1  # A match at the very end of the gap is the same fire time.
            if matches := pattern.count(low, high):
                count, last = count + matches, pattern.last_before(high) - span.offset
            instant = span.end
        return FireTimeRange(first, datetime.fromtimestamp(last, UTC), count)


def epoch_seconds(instant: datetime) -> int:
    """Return whole seconds since 1970, rounded down. A float timestamp loses microseconds in far years."""
    elapsed = instant - EARLIEST
    return elapsed.days * DAY + elapsed.seconds


def match_in_gap(pattern: Pattern, span: OffsetSpan, instant: int) -> int | None:
    """If a gap ends at this instant, return the first fixed time that it skipped, which fires now."""
    if instant == span.start and pattern.fixed_time and span.offset_before < span.offset:
        wall_time = pattern.first_from(instant + span.offset_before)
        if wall_time < instant + span.offset:
            return wall_time
    return None


def _first_wall_time(pattern: Pattern, span: OffsetSpan, instant: int) -> int:
    """Return the first wall time that may fire from this instant. A fixed time skips a repeated hour."""
    wall_time = instant + span.offset
    return max(wall_time, span.start + span.offset_before) if pattern.fixed_time else wall_time


@lru_cache(maxsize=32768)  # Jobs that are due together mostly ask the same question.
def _search(pattern: Pattern, zone: ZoneInfo, start: datetime) -> datetime | None:
    instant = epoch_seconds(start) + (start.microsecond > 0)
    horizon = instant + _SEARCH_SECONDS
    while instant < horizon:
        span = span_at(zone, instant)
        if match_in_gap(pattern, span, instant) is not None:
            return datetime.fromtimestamp(instant, UTC)
        found = pattern.first_from(_first_wall_time(pattern, span, instant)) - span.offset
        if found < span.end:
            return datetime.fromtimestamp(found, UTC)
        instant = span.end
    return None


def clock_change_notes(schedule: Schedule, times: Sequence[datetime]) -> list[str]:
    """Return a sentence for each of these fire times that a gap moved, or that is in a repeated hour."""
    if not isinstance(schedule, Cron):
        return []
    return [note for time in times if (note := _gap_note(schedule, time) or _repeat_note(schedule, time))]


def _gap_note(cron: Cron, time: datetime) -> str | None:
    instant = epoch_seconds(time)
    wall_time = match_in_gap(cron.pattern, span_at(cron.zone, instant), instant)
    if wall_time is None:
        return None
    return (
        f"{datetime.fromtimestamp(wall_time, UTC):%H:%M on %Y-%m-%d} does not exist in {cron.zone.key}, "
        f"because the clocks go forward: the job fires once, at {time.astimezone(cron.zone):%H:%M} "
        f"({time:%Y-%m-%dT%H:%M:%SZ})."
    )


def _repeat_note(cron: Cron, time: datetime) -> str | None:
    local = time.astimezone(cron.zone)
    if local.utcoffset() == local.replace(fold=1 - local.fold).utcoffset():
        return None
    if cron.pattern.fixed_time:
        outcome = "the job fires only the first time"
    else:
        outcome = f"the job fires both times, and this is the {'second' if local.fold else 'first'}"
    return (
        f"{local:%H:%M on %Y-%m-%d} happens twice in {cron.zone.key}, because the clocks go back: "
        f"{outcome} ({time:%Y-%m-%dT%H:%M:%SZ})."
    )
