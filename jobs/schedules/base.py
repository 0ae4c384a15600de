"""What every kind of schedule answers, and the bounds that they all keep."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from jobs.schedules.errors import ScheduleError

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2999, 12, 31, 23, 59, 59, tzinfo=UTC)

_TICK = timedelta.resolution


def checked_instant(field: str, instant: datetime) -> datetime:
    """The instant in UTC, if it is one that a schedule can hold."""
    if instant.utcoffset() is None:
        raise ScheduleError(field, "This time has no offset. Add one, such as Z or +02:00.")
    if not EARLIEST <= instant <= LATEST:
        raise ScheduleError(field, f"Give a time in the years {EARLIEST.year} to {LATEST.year}, in UTC.")
    return instant.astimezone(UTC)


class Stretch(NamedTuple):
    """Consecutive fire times."""

    first: datetime
    last: datetime
    count: int  # type: ignore[assignment]  # Hides tuple.count, which means nothing here.


@dataclass(frozen=True, slots=True)
class Schedule(ABC):
    """Fire times, none of them outside the inclusive bounds, which default to EARLIEST and LATEST."""

    starts_at: datetime
    ends_at: datetime

    def next_after(self, after: datetime) -> datetime | None:
        """The first fire time later than `after`, or None if none is left."""
        if after >= self.ends_at:
            return None
        found = self._first_from(self.starts_at if after < self.starts_at else after.astimezone(UTC) + _TICK)
        return found if found is not None and found <= self.ends_at else None

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """The fire times from `start` to `end`, both inclusive, each computed when it is asked for."""
        found = self._first_within_bounds(start)
        while found is not None and found <= end:
            yield found
            found = self.next_after(found)

    def stretch(self, start: datetime, end: datetime) -> Stretch | None:
        """The first, last and number of the times that `between` gives, without going through them."""
        first = self._first_within_bounds(start)
        if first is None or first > end:
            return None
        return self._stretch(first, min(end, self.ends_at).astimezone(UTC))

    @property
    def warnings(self) -> tuple[str, ...]:
        """What is accepted, but may not mean what its author thinks."""
        return ()

    @abstractmethod
    def describe(self) -> str:
        """The schedule in words, without its zone or bounds."""

    @abstractmethod
    def _first_from(self, start: datetime) -> datetime | None:
        """The first fire time at or after `start`, which is within the bounds. It may be past `ends_at`."""

    @abstractmethod
    def _stretch(self, first: datetime, end: datetime) -> Stretch:
        """The stretch from the fire time `first` up to `end`. Both are within the bounds, and in order."""

    def _first_within_bounds(self, start: datetime) -> datetime | None:
        if start > self.ends_at:
            return None
        return self.next_after(max(start, self.starts_at).astimezone(UTC) - _TICK)
