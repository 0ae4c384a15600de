"""Finds and counts the calendar days that a cron expression matches.

A day is its number since 1970-01-01. A month's matches are a bit mask, with the first day in bit 0.
"""

from calendar import monthrange
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from itertools import product

from jobs.schedules.cron_fields import FieldValues

_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_LENGTHS = {2: (28, 29), 4: (30,), 6: (30,), 9: (30,), 11: (30,)}


@dataclass(frozen=True, slots=True, eq=False)
class Days:
    """Check `ever_match` first: otherwise `first_from` and `last_until` never find a day."""

    dates: FieldValues
    months: tuple[int, ...]
    weekdays: FieldValues
    either: bool  # True if a day needs to match only one of the two day fields.
    _masks: dict[tuple[int, int], int] = field(default_factory=dict)  # By a month's length and first weekday.

    def ever_match(self) -> bool:
        lengths = {length for month in self.months for length in _MONTH_LENGTHS.get(month, (31,))}
        return any(self._mask(shape) for shape in product(lengths, range(7)))

    def first_from(self, day: int) -> int:
        while True:
            start, end, mask = self._month_of(day)
            if rest := mask >> (day - start):
                return day + (rest & -rest).bit_length() - 1
            day = end

    def last_until(self, day: int) -> int:
        while True:
            start, _, mask = self._month_of(day)
            if so_far := mask % (2 << (day - start)):
                return start + so_far.bit_length() - 1
            day = start - 1

    def count(self, day: int, stop: int) -> int:
        """Count the matching days from `day` up to `stop`, which is exclusive."""
        total = 0
        while day < stop:
            start, end, mask = self._month_of(day)
            total += ((mask >> (day - start)) % (1 << (min(end, stop) - day))).bit_count()
            day = end
        return total

    def _month_of(self, day: int) -> tuple[int, int, int]:
        """Return the first day of the day's month, the first day of the next, and the month's mask."""
        start, month, shape = _locate(day)
        return start, start + shape[0], self._mask(shape) if month in self.months else 0

    def _mask(self, shape: tuple[int, int]) -> int:
        if (mask := self._masks.get(shape)) is None:
            length, first_weekday = shape
            dates = {_date_of(item, length, first_weekday) for item in self.dates.relative}
            dates.update(self.dates.numbers)
            weekdays = {_weekday_of(item, length, first_weekday) for item in self.weekdays.relative}
            for weekday in self.weekdays.numbers:
                weekdays.update(range((weekday - first_weekday) % 7 + 1, 32, 7))
            matches = dates | weekdays if self.either else dates & weekdays
            mask = self._masks[shape] = sum(1 << (day - 1) for day in matches if 1 <= day <= length)
        return mask


@lru_cache(maxsize=4096)
def _locate(day: int) -> tuple[int, int, tuple[int, int]]:
    """Return the first day, the number and the shape of the day's month."""
    when = date.fromordinal(day + _EPOCH)
    from_monday, length = monthrange(when.year, when.month)
    return day - when.day + 1, when.month, (length, (from_monday + 1) % 7)


def _date_of(item: str, length: int, first_weekday: int) -> int:
    """Return the date of L-n, LW or nW, below 1 if the month has none. croniter puts 31W in February."""
    if item.startswith("L-"):
        return length - int(item[2:])
    day = length if item == "LW" else int(item[:-1])
    if day > length:
        return 0
    weekday = (first_weekday + day - 1) % 7
    if weekday == 6:
        return day - 1 if day > 1 else day + 2
    if weekday == 0:
        return day + 1 if day < length else day - 2
    return day


def _weekday_of(item: str, length: int, first_weekday: int) -> int:
    """Return the date of 5#3 or 5L, above `length` if the month has none."""
    first = (int(item[0]) - first_weekday) % 7 + 1
    weeks_later = (length - first) // 7 if item.endswith("L") else int(item[2]) - 1
    return first + 7 * weeks_later
