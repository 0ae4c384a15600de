"""The readings of a wall clock that an expression matches, in no zone.

A reading is a number of seconds since that clock showed 1970-01-01 00:00.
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
    fixed_time: bool  # Neither minute nor hour begins with a star: gaps are made up, repeats left out.
    warnings: tuple[str, ...]

    def first_from(self, reading: int) -> int:
        day, slot = self._locate(reading)
        if slot == len(self.hours) * len(self.minutes):
            day, slot = day + 1, 0
        found = self.days.first_from(day)
        return self._reading(found, slot if found == day else 0)

    def last_before(self, reading: int) -> int:
        day, slot = self._locate(reading)
        found = self.days.last_until(day if slot else day - 1)
        return self._reading(found, (slot if found == day else len(self.hours) * len(self.minutes)) - 1)

    def count(self, start: int, stop: int) -> int:
        """How many readings match from `start` up to, but without, `stop`."""
        if start >= stop:
            return 0
        (first_day, first_slot), (last_day, last_slot) = self._locate(start), self._locate(stop)
        return (
            self.days.count(first_day, last_day) * len(self.hours) * len(self.minutes)
            - self.days.count(first_day, first_day + 1) * first_slot
            + self.days.count(last_day, last_day + 1) * last_slot
        )

    def _locate(self, reading: int) -> tuple[int, int]:
        """The reading's day, and how many of a matching day's times come before the reading."""
        day, minutes = divmod((reading + 59) // 60, 1440)
        hour, minute = divmod(minutes, 60)
        slot = bisect_left(self.hours, hour) * len(self.minutes)
        return day, slot + bisect_left(self.minutes, minute) if hour in self.hours else slot

    def _reading(self, day: int, slot: int) -> int:
        hour, minute = divmod(slot, len(self.minutes))
        return day * 86400 + self.hours[hour] * 3600 + self.minutes[minute] * 60
