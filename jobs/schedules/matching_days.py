"""The calendar days that an expression matches.

A day is its number since 1970-01-01. A month's matches are a bit mask, with the first day in bit 0.
"""

from calendar import monthrange
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from itertools import product

from croniter import croniter

from jobs.schedules.day_fields import DayField

_EPOCH = date(1970, 1, 1).toordinal()
_LENGTHS = {2: (28, 29), 4: (30,), 6: (30,), 9: (30,), 11: (30,)}


class Days:
    """`first_from` and `last_until` are only for days that `ever_match`, and so recur within 40 years."""

    __slots__ = ("_masks", "dates", "either", "months", "weekdays")

    def __init__(self, dates: DayField, months: tuple[int, ...], weekdays: DayField, *, either: bool) -> None:
        self.dates = dates
        self.months = months
        self.weekdays = weekdays
        self.either = either  # One day field is enough; otherwise a day must match both.
        self._masks: dict[tuple[int, int], int] = {}  # By length and first weekday: 28 at most.

    def ever_match(self) -> bool:
        lengths = {length for month in self.months for length in _LENGTHS.get(month, (31,))}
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
        """How many days match from `day` up to, but without, `stop`."""
        total = 0
        while day < stop:
            start, end, mask = self._month_of(day)
            total += ((mask >> (day - start)) % (1 << (min(end, stop) - day))).bit_count()
            day = end
        return total

    def _month_of(self, day: int) -> tuple[int, int, int]:
        start, month, shape = _locate(day)
        return start, start + shape[0], self._mask(shape) if month in self.months else 0

    def _mask(self, shape: tuple[int, int]) -> int:
        mask = self._masks.get(shape)
        if mask is None:
            length, opens_on = shape
            dates = {*self.dates.numbers, *(_date_of(item, length, opens_on) for item in self.dates.moving)}
            weekdays = {_weekday_of(item, length, opens_on) for item in self.weekdays.moving}
            for weekday in self.weekdays.numbers:
                weekdays.update(range((weekday - opens_on) % 7 + 1, 32, 7))
            matches = dates | weekdays if self.either else dates & weekdays
            mask = self._masks[shape] = sum(1 << (day - 1) for day in matches if 1 <= day <= length)
        return mask


@lru_cache(maxsize=4096)
def _locate(day: int) -> tuple[int, int, tuple[int, int]]:
    """The first day of the day's month, that month's number, and its length and first weekday."""
    when = date.fromordinal(day + _EPOCH)
    from_monday, length = monthrange(when.year, when.month)
    return day - when.day + 1, when.month, (length, (from_monday + 1) % 7)


def _date_of(item: str, length: int, opens_on: int) -> int:
    """The day of L-n, LW or nW, below 1 if the month has none. croniter would put 31W in February."""
    if item.startswith("L-"):
        return length - int(item[2:])
    day = length if item == "LW" else int(item[:-1])
    if day > length:
        return 0
    weekday = (opens_on + day - 1) % 7
    if weekday == 6:
        return day - 1 if day > 1 else day + 2
    if weekday == 0:
        return day + 1 if day < length else day - 2
    return day


@cache  # Bounded: 42 items in 28 shapes of month.
def _weekday_of(item: str, length: int, opens_on: int) -> int:
    """The day of 5#3 or 5L, or 0 if the month has none. croniter looks in any month of the same shape."""
    month = {28: 2, 29: 2, 30: 4, 31: 1}[length]
    year = next(year for year in range(2000, 2028) if monthrange(year, month) == ((opens_on - 1) % 7, length))
    spelled = f"L{item[0]}" if item.endswith("L") else item
    found = croniter(f"0 12 * * {spelled}", datetime(year, month, 1, tzinfo=UTC)).get_next(datetime)
    return found.day if found.month == month else 0
