"""Decides which due fire times get a run and which are skipped. The work is bounded however many are due."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from jobs.schedules.base import MICROSECOND, FireTimeRange, Schedule


class Misfire(StrEnum):
    RUN_ALL = "run_all"
    RUN_LATEST = "run_latest"
    SKIP = "skip"


class PlannedRun(NamedTuple):
    time: datetime
    missed: bool
    stale_at: datetime | None  # From then on, a missed run is skipped.


class MisfirePlan(NamedTuple):
    skipped: FireTimeRange | None  # These all come before the runs.
    runs: list[PlannedRun]
    next: datetime | None  # The first fire time that the plan does not cover.


def plan(
    schedule: Schedule, first: datetime, policy: str, *, missed_before: datetime, due_by: datetime, limit: int
) -> MisfirePlan:
    """Return the plan for the fire times from `first` to `due_by`, with at most `limit` runs."""
    skipped = _to_skip(schedule, first, policy, missed_before, due_by) if first < missed_before else None
    time = schedule.next_after(skipped.last) if skipped else first
    runs: list[PlannedRun] = []
    while time is not None and time <= due_by and len(runs) < limit:
        following = schedule.next_after(time)
        runs.append(PlannedRun(time, time < missed_before, stale_at(policy, time, following)))
        time = following
    return MisfirePlan(skipped, runs, time)


def stale_at(policy: str, time: datetime, following: datetime | None) -> datetime | None:
    """Return when the run for `time` goes stale. The queue needs only this to apply the policy later."""
    if policy == Misfire.RUN_ALL:
        return None
    return following if policy == Misfire.RUN_LATEST else time


def _to_skip(
    schedule: Schedule, first: datetime, policy: str, missed_before: datetime, due_by: datetime
) -> FireTimeRange | None:
    if policy == Misfire.RUN_ALL:
        return None
    missed = schedule.summarize(first, missed_before - MICROSECOND)
    if missed is None or policy == Misfire.SKIP:
        return missed
    following = schedule.next_after(missed.last)
    if following is not None and following <= due_by:
        return missed
    return schedule.summarize(first, missed.last - MICROSECOND)
