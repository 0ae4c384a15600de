"""From a job's fields to its schedule."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

from jobs.schedules.base import EARLIEST, LATEST, Schedule, checked_instant
from jobs.schedules.cron import Cron
from jobs.schedules.errors import NeverFires, ScheduleError
from jobs.schedules.expression import parse
from jobs.schedules.interval import Interval
from jobs.schedules.once import Once
from jobs.schedules.zones import TZDATA_VERSION, zone, zone_name

_LONGEST_INTERVAL = int((LATEST - EARLIEST).total_seconds())
# "Never fires" is judged by a zone's present rules. With no clock here, the data's own year stands for now.
_PRESENT = datetime(int(TZDATA_VERSION[:4]), 1, 1, tzinfo=UTC)


def build(
    *,
    cron: str = "",
    every_seconds: int | None = None,
    run_at: datetime | None = None,
    timezone: str = "UTC",
    origin: datetime | None = None,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
) -> Schedule:
    """The schedule of exactly one of `cron`, `every_seconds` and `run_at`, or a ScheduleError.

    An interval's grid begins at `origin`, else at `starts_at`, else at EARLIEST.
    """
    if cron and every_seconds is None and run_at is None:
        unbounded = _cron(cron, timezone)
        if starts_at is None and ends_at is None:
            return unbounded
        return Cron(*_bounds(starts_at, ends_at), unbounded.pattern, unbounded.zone)

    zone_name(timezone)
    start, end = _bounds(starts_at, ends_at)
    if not cron and every_seconds is not None and run_at is None:
        grid = start if origin is None else checked_instant("starts_at", origin)
        return Interval(start, end, grid, _every(every_seconds))
    if not cron and every_seconds is None and run_at is not None:
        return Once(start, end, checked_instant("run_at", run_at))
    field = "cron" if cron or every_seconds is None else "every_seconds"
    raise ScheduleError(field, "Give exactly one of cron, every_seconds and run_at.")


@lru_cache(maxsize=32768)
def _cron(text: str, timezone: str) -> Cron:
    cron = Cron(EARLIEST, LATEST, parse(text), zone(timezone))
    # Parsing has shown that some day matches. A fixed time fires even in a gap, and most months have no gap.
    may_never_fire = not cron.pattern.fixed_time and len(cron.pattern.days.months) < 12
    if may_never_fire and cron.next_after(_PRESENT) is None:
        raise NeverFires(
            "cron",
            f"This never fires in {cron.zone.key}: it matches only times that are skipped when the clocks go "
            "forward. Change the hour field, or write the minute and hour fields without a star.",
        )
    return cron


def _bounds(starts_at: datetime | None, ends_at: datetime | None) -> tuple[datetime, datetime]:
    start = EARLIEST if starts_at is None else checked_instant("starts_at", starts_at)
    end = LATEST if ends_at is None else checked_instant("ends_at", ends_at)
    if end < start:
        raise ScheduleError("ends_at", "ends_at is before starts_at. Move one of them.")
    return start, end


def _every(seconds: int) -> timedelta:
    if type(seconds) is not int or not 1 <= seconds <= _LONGEST_INTERVAL:
        raise ScheduleError("every_seconds", f"Give a whole number from 1 to {_LONGEST_INTERVAL:,}.")
    return timedelta(seconds=seconds)
