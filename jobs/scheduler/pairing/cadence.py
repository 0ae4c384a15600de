"""How often, and when, a recurring job fires. This uses neither the database nor a clock."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise

from jobs.schedules import EARLIEST, LATEST, MICROSECOND, Schedule
from jobs.schedules.cron import Cron
from jobs.schedules.interval import Interval

_YEAR = timedelta(days=365)
# Schedules are compared from a fixed Monday, 1 January, so that the result never changes.
_REFERENCE = datetime(2024, 1, 1, tzinfo=UTC)
_SAME_RATE = 1.05  # A weekly schedule fires 52 or 53 times a year.


@dataclass(frozen=True)
class Cadence:
    """A recurring schedule without its `starts_at` and `ends_at`."""

    schedule: Schedule
    period_seconds: float  # The mean time between two fire times.

    def after(self, time: datetime) -> datetime:
        """Return the first fire time later than `time`, or the end of time."""
        return self.schedule.next_after(time) or LATEST + MICROSECOND

    def at_or_before(self, time: datetime) -> datetime:
        """Return the last fire time that is not later than `time`, or the beginning of time."""
        return self.schedule.last_between(EARLIEST, time) or EARLIEST

    def fires_at(self, time: datetime) -> bool:
        return self.schedule.next_after(time - MICROSECOND) == time

    def has_rate_of(self, slower: "Cadence") -> bool:
        """Return whether the two fire about equally often."""
        return self.period_seconds * _SAME_RATE >= slower.period_seconds


@lru_cache(maxsize=4096)
def cadence_of(schedule: Schedule) -> Cadence | None:
    """Return the schedule's cadence, or None if it fires only once."""
    endless = replace(schedule, starts_at=EARLIEST, ends_at=LATEST)
    if isinstance(endless, Interval):
        origin = EARLIEST + (endless.origin - EARLIEST) % endless.every
        return Cadence(replace(endless, origin=origin), endless.every.total_seconds())
    if isinstance(endless, Cron):
        year = endless.stretch(_REFERENCE, _REFERENCE + _YEAR - MICROSECOND)
        return Cadence(endless, _YEAR.total_seconds() / (year.count if year else 0.25))
    return None


def leading_cadence(cadences: Collection[Cadence]) -> Cadence | None:
    """Return the least frequent cadence. Of several, return the one that fires before the longest gap.

    So of 01:00 and 02:00 it is 02:00, and of 23:00 and 01:00 it is 01:00.
    """
    if not cadences:
        return None
    slowest = max(cadences, key=lambda cadence: cadence.period_seconds)
    peers = [cadence for cadence in cadences if cadence.has_rate_of(slowest)]
    # Start at local midnight, so that 00:00 and 12:00, whose gaps are equal, stay in one calendar day.
    zones = [peer.schedule.zone for peer in peers if isinstance(peer.schedule, Cron)]
    start = _REFERENCE.replace(tzinfo=min(zones, key=str, default=UTC)).astimezone(UTC) - MICROSECOND
    firsts = {peer: peer.after(start) for peer in peers}
    peers.sort(key=lambda peer: (firsts[peer], peer.period_seconds))
    times = [*(firsts[peer] for peer in peers), peers[0].after(firsts[peers[0]])]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return peers[max(range(len(peers)), key=lambda index: (gaps[index], index))]
