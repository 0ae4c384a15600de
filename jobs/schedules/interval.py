"""A schedule that fires every so many seconds of elapsed time. Clock changes do not affect it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from jobs.schedules.base import FireTimeRange, Schedule

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


@dataclass(frozen=True, slots=True)
class Interval(Schedule):
    origin: datetime
    every: timedelta

    def describe(self) -> str:
        seconds = int(self.every.total_seconds())
        unit, count = next((unit, seconds // size) for unit, size in _UNITS if seconds % size == 0)
        return f"Every {unit}" if count == 1 else f"Every {count} {unit}s"

    def _first_from(self, start: datetime) -> datetime:
        return self.origin if start <= self.origin else start + (self.origin - start) % self.every

    def _summarize(self, first: datetime, end: datetime) -> FireTimeRange:
        steps = (end - first) // self.every
        return FireTimeRange(first, first + steps * self.every, steps + 1)
