"""Finds the fire times on either side of an instant, each by the schedule that the job had then."""

from datetime import datetime, timedelta

from jobs.explaining import run_lookup
from jobs.explaining.answer import Question
from jobs.operations.job_history import SchedulePeriod
from jobs.schedules import EARLIEST, MICROSECOND

# A schedule can only search forward, at a cost that grows with the distance, so try short ones first.
_SEARCH_DISTANCES = (timedelta(days=2), timedelta(days=400), timedelta(days=400_000))


def around(question: Question, start: datetime, end: datetime) -> tuple[datetime | None, datetime | None]:
    """Return the last fire time before `start`, and the first after `end`."""
    periods = [period for period in question.history.periods if not period.cancel]
    before = next(filter(None, (_last(period, start - MICROSECOND) for period in reversed(periods))), None)
    after = next(filter(None, (_first(period, end) for period in periods)), None)
    # A dependent job has only the times of its runs.
    ran = [time for _, time in run_lookup.newest_times(question.job.pk)] if question.job.dependent else []
    if len(ran) == run_lookup.MAX_RUNS_SEARCHED and start < min(ran):
        return None, None
    return (
        max(filter(None, [before, *(time for time in ran if time < start)]), default=None),
        min(filter(None, [after, *(time for time in ran if time > end)]), default=None),
    )


def _last(period: SchedulePeriod, end: datetime) -> datetime | None:
    start, end = _start(period), min(end, period.until)
    if start > end or not (schedule := period.schedule):
        return None
    for distance in _SEARCH_DISTANCES:
        if found := schedule.stretch(max(start, end - distance), end):
            return found.last
    return None


def _first(period: SchedulePeriod, after: datetime) -> datetime | None:
    if period.until <= after or not (schedule := period.schedule):
        return None
    return next(schedule.between(max(_start(period), after + MICROSECOND), period.until), None)


def _start(period: SchedulePeriod) -> datetime:
    """Return the period's earliest possible fire time. Only a one-time job can be given one in the past."""
    return EARLIEST if period.job.run_at else period.since + MICROSECOND
