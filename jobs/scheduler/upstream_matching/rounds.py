"""Divides time into rounds for a job with several upstream jobs. This uses neither the database nor a clock.

The least frequent upstream job is the leader, and each of its fire times identifies a round. Every upstream
job has a window in the round, which opens at its own nearest fire time. Runs in those windows match.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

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
        year = endless.summarize(_REFERENCE, _REFERENCE + _YEAR - MICROSECOND)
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


class Window(NamedTuple):
    start: datetime  # The fire time whose run the round expects.
    end: datetime  # Exclusive.

    def holds(self, time: datetime) -> bool:
        return self.start <= time < self.end


_ALWAYS = Window(EARLIEST, LATEST + MICROSECOND)


class Rounds:
    def __init__(self, cadences: Mapping[int, Cadence | None]) -> None:
        """Take each upstream job's cadence by its id. A job that has none is in every round."""
        self.cadences = cadences
        self._recurring = list(dict.fromkeys(filter(None, cadences.values())))
        self.leader = leading_cadence(self._recurring)
        self._windows: dict[datetime, dict[int, Window]] = {}

    def round_of(self, upstream_id: int, time: datetime) -> datetime | None:
        """Return the round whose window for this upstream job holds the time, if there is one."""
        cadence = self.cadences[upstream_id]
        if not (cadence and self.leader):
            return None
        round_at = self.leader.at_or_before(self._turning_point(cadence, time))
        return round_at if self.windows(round_at)[upstream_id].holds(time) else None

    def windows(self, round_at: datetime) -> dict[int, Window]:
        """Return each upstream job's window in a round."""
        if round_at not in self._windows:
            shared = {cadence: self._window(cadence, round_at) for cadence in self._recurring}
            self._windows[round_at] = {
                pk: shared[cadence] if cadence else _ALWAYS for pk, cadence in self.cadences.items()
            }
        return self._windows[round_at]

    def is_frequent(self, cadence: Cadence) -> bool:
        """Return whether it fires at least twice a round, so that a later run can stand in for another."""
        return self.leader is not None and cadence.period_seconds * 2 <= self.leader.period_seconds

    def _window(self, cadence: Cadence, round_at: datetime) -> Window:
        assert self.leader
        start, next_round = self._nearest(cadence, round_at), self.leader.after(round_at)
        end = cadence.after(start)
        if self.is_frequent(cadence):
            end = max(end, round_at + (next_round - round_at) / 2)
        if next_round > LATEST:
            return Window(start, end)
        return Window(start, min(end, self._nearest(cadence, next_round)))

    def _nearest(self, cadence: Cadence, time: datetime) -> datetime:
        if time <= self._turning_point(cadence, time):
            return cadence.at_or_before(time)
        return cadence.after(time)

    def _turning_point(self, cadence: Cadence, time: datetime) -> datetime:
        """Return the instant, between the fire times around `time`, after which the later one is nearest."""
        assert self.leader
        earlier, later = cadence.at_or_before(time), cadence.after(time)
        # The leader fires last among its equals, so they look back. They look ahead only a little,
        # because a clock change in one zone can swap two of them.
        return later - (later - earlier) / (4 if cadence.has_rate_of(self.leader) else 2)
