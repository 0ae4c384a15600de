"""Finds and counts the wall times that a cron expression matches, with no regard to time zones.

A wall time is the number of seconds since the local clock showed 1970-01-01 00:00. A slot is the index of
one of a day's matching times.
"""

from bisect import bisect_left
from dataclasses import dataclass

from jobs.schedules.matching_days import Days


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    text: str
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: Days
    fixed_time: bool  # True if neither the minute nor the hour field begins with a star.
    warnings: tuple[str, ...]

    def first_from(self, wall_time: int) -> int:
        day, slot = self._locate(wall_time)
        if slot == len(self.hours) * len(self.minutes):
            day, slot = day + 1, 0
        found = self.days.first_from(day)
        return self._wall_time(found, slot if found == day else 0)

    def last_before(self, wall_time: int) -> int:
        day, slot = self._locate(wall_time)
        found = self.days.last_until(day if slot else day - 1)
        return self._wall_time(found, (slot if found == day else len(self.hours) * len(self.minutes)) - 1)

    def count(self, start: int, stop: int) -> int:
        """Count the matching wall times from `start` up to `stop`, which is exclusive."""
        if start >= stop:
            return 0
        (first_day, first_slot), (last_day, last_slot) = self._locate(start), self._locate(stop)
        return (
            self.days.count(first_day, last_day) * len(self.hours) * len(self.minutes)
            - self.days.count(first_day, first_day + 1) * first_slot
            + self.days.count(last_day, last_day + 1) * last_slot
        )

    def _locate(self, wall_time: int) -> tuple[int, int]:
        """Return the wall time's day, and the first slot that is not before it."""
        day, minutes = divmod((wall_time + 59) // 60, 1440)
        hour, minute = divmod(minutes, 60)
        slot = bisect_left(self.hours, hour) * len(self.minutes)
        return day, slot + bisect_left(self.minutes, minute) if hour in self.hours else slot

    def _wall_time(self, day: int, slot: int) -> int:
        hour, minute = divmod(slot, len(self.minutes))
        return day * 86400 + self.hours[hour] * 3600 + self.minutes[minute] * 60
