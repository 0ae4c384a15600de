"""A schedule that fires once."""

from dataclasses import dataclass
from datetime import datetime

from jobs.schedules.base import FireTimeRange, Schedule


@dataclass(frozen=True, slots=True)
class Once(Schedule):
    run_at: datetime

    def describe(self) -> str:
        return f"Once, at {self.run_at:%Y-%m-%d %H:%M:%S} UTC"

    def _first_from(self, start: datetime) -> datetime | None:
        return self.run_at if self.run_at >= start else None

    def _summarize(self, first: datetime, end: datetime) -> FireTimeRange:
        return FireTimeRange(first, first, 1)
