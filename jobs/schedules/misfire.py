"""Which of the fire times that are due get a run, in work that is bounded however many they are."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from jobs.schedules.base import Schedule, Stretch


class Misfire(StrEnum):
    RUN_ALL = "run_all"
    RUN_LATEST = "run_latest"
    SKIP = "skip"


class PlannedRun(NamedTuple):
    time: datetime
    missed: bool
    stale_at: datetime | None  # from then on it is not worth running, if missed


class MisfirePlan(NamedTuple):
    skipped: Stretch | None  # all before the firings
    firings: list[PlannedRun]
    next: datetime | None  # the first fire time that the plan does not account for


def plan(
    schedule: Schedule, first: datetime, policy: str, *, missed_before: datetime, due_by: datetime, room: int
) -> MisfirePlan:
    """Account for the fire times from `first` to `due_by`, with at most `room` firings."""
    skipped = _to_skip(schedule, first, policy, missed_before, due_by) if first < missed_before else None
    time = schedule.next_after(skipped.last) if skipped else first
    firings: list[PlannedRun] = []
    while time is not None and time <= due_by and len(firings) < room:
        following = schedule.next_after(time)
        firings.append(PlannedRun(time, time < missed_before, stale_at(policy, time, following)))
        time = following
    return MisfirePlan(skipped, firings, time)


def stale_at(policy: str, time: datetime, following: datetime | None) -> datetime | None:
    """The whole of a policy, for a run that exists: `runs` applies it when the workers were away."""
    if policy == Misfire.RUN_ALL:
        return None
    return following if policy == Misfire.RUN_LATEST else time


def _to_skip(
    schedule: Schedule, first: datetime, policy: str, missed_before: datetime, due_by: datetime
) -> Stretch | None:
    if policy == Misfire.RUN_ALL:
        return None
    missed = schedule.stretch(first, missed_before - timedelta.resolution)
    if missed is None or policy == Misfire.SKIP:
        return missed
    following = schedule.next_after(missed.last)
    if following is not None and following <= due_by:
        return missed
    return schedule.stretch(first, missed.last - timedelta.resolution)
