"""The fields that define a schedule, as one value, and the choice of a schedule class for them."""

import json
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from jobs.schedules.base import EARLIEST, LATEST, Schedule, checked_instant
from jobs.schedules.cron import Cron, clock_change_notes
from jobs.schedules.cron_parser import parse
from jobs.schedules.errors import NeverFires, ScheduleError
from jobs.schedules.interval import Interval
from jobs.schedules.once import Once
from jobs.schedules.zones import TZDATA_VERSION, zone, zone_name

_MAX_INTERVAL_SECONDS = int((LATEST - EARLIEST).total_seconds())
# "Never fires" is judged by a zone's current rules. There is no clock here, so tzdata's year stands for now.
_PRESENT = datetime(int(TZDATA_VERSION[:4]), 1, 1, tzinfo=UTC)


class ScheduleSpec(NamedTuple):
    """A schedule's definition. Every field but the last is a column of the job."""

    cron: str = ""
    every_seconds: int | None = None
    run_at: datetime | None = None
    timezone: str = "UTC"
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    origin: datetime | None = None  # An interval counts from here, else from starts_at, else from EARLIEST.

    def build(self) -> Schedule:
        """Return the schedule. Raises ScheduleError unless exactly one kind is given, and is valid."""
        cron, every_seconds, run_at = self.cron, self.every_seconds, self.run_at
        if cron and every_seconds is None and run_at is None:
            unbounded = _unbounded_cron(cron, self.timezone)
            if self.starts_at is None and self.ends_at is None:
                return unbounded
            return Cron(*self._bounds(), unbounded.pattern, unbounded.zone)

        zone_name(self.timezone)  # The other kinds do not use the zone, but it must exist.
        start, end = self._bounds()
        if not cron and every_seconds is not None and run_at is None:
            origin = start if self.origin is None else checked_instant("starts_at", self.origin)
            return Interval(start, end, origin, _checked_interval(every_seconds))
        if not cron and every_seconds is None and run_at is not None:
            return Once(start, end, checked_instant("run_at", run_at))
        field = "cron" if cron or every_seconds is None else "every_seconds"
        raise ScheduleError(field, "Give exactly one of cron, every_seconds and run_at.")

    def to_json(self) -> str:
        """Return the form that is stored with missed and skipped fire times. Its keys must not change."""
        return json.dumps(self._asdict(), default=datetime.isoformat)

    @classmethod
    def from_json(cls, text: str) -> "ScheduleSpec":
        fields = json.loads(text)
        times = {name: datetime.fromisoformat(fields[name]) for name in _TIME_FIELDS if fields.get(name)}
        return cls(**fields | times)

    def _bounds(self) -> tuple[datetime, datetime]:
        start = EARLIEST if self.starts_at is None else checked_instant("starts_at", self.starts_at)
        end = LATEST if self.ends_at is None else checked_instant("ends_at", self.ends_at)
        if end < start:
            raise ScheduleError("ends_at", "ends_at is before starts_at. Move one of them.")
        return start, end


SCHEDULE_FIELDS = ScheduleSpec._fields[:-1]
_TIME_FIELDS = [name for name, hint in ScheduleSpec.__annotations__.items() if hint == datetime | None]


def build(**fields: Any) -> Schedule:
    """Return the schedule that these fields of ScheduleSpec define."""
    return ScheduleSpec(**fields).build()


def preview(schedule: Schedule, start: datetime, count: int) -> tuple[list[datetime], list[str]]:
    """Return up to `count` fire times from `start` on, and the warnings about the schedule and about them."""
    times = list(islice(schedule.between(start, LATEST), count))
    return times, [*schedule.warnings, *clock_change_notes(schedule, times)]


@lru_cache(maxsize=32768)
def _unbounded_cron(text: str, timezone: str) -> Cron:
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


def _checked_interval(seconds: int) -> timedelta:
    if type(seconds) is not int or not 1 <= seconds <= _MAX_INTERVAL_SECONDS:
        raise ScheduleError("every_seconds", f"Give a whole number from 1 to {_MAX_INTERVAL_SECONDS:,}.")
    return timedelta(seconds=seconds)
