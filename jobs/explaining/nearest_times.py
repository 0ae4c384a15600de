"""Finds the fire times on either side of an instant, each by the schedule that the job had then."""

from datetime import datetime

from jobs.explaining import run_lookup
from jobs.explaining.answer import Question
from jobs.operations.job_history import SchedulePeriod
from jobs.schedules import EARLIEST, MICROSECOND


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
    return period.schedule.last_between(start, end) if start <= end and period.schedule else None


def _first(period: SchedulePeriod, after: datetime) -> datetime | None:
    return period.first_fire_time(max(_start(period), after + MICROSECOND), period.until)


def _start(period: SchedulePeriod) -> datetime:
    """Return the period's earliest possible fire time. Only a one-time job can be given one in the past."""
    return EARLIEST if period.job.run_at else period.since + MICROSECOND
