"""Divides time into rounds for a job with several upstream jobs. This uses neither the database nor a clock.

The least frequent upstream job is the leader, and each of its fire times identifies a round. Every upstream
job has a window in the round, which opens at its own nearest fire time. Runs in those windows are paired.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from jobs.scheduler.pairing.cadence import Cadence, leading_cadence
from jobs.schedules import EARLIEST, LATEST


class Window(NamedTuple):
    start: datetime  # The fire time whose run the round expects.
    end: datetime  # Exclusive.

    def holds(self, time: datetime) -> bool:
        return self.start <= time < self.end


_ALWAYS = Window(EARLIEST, LATEST + timedelta.resolution)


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
