"""The fire times on either side of an instant, each by the schedule that the job had then."""

from datetime import datetime, timedelta

from jobs.explaining import run_lookup
from jobs.explaining.answer import Question
from jobs.operations.job_history import SchedulePeriod
from jobs.schedules import EARLIEST

_TICK = timedelta.resolution
# A schedule only looks forward, and the work of that grows with the distance.
_LOOKS_BACK = (timedelta(days=2), timedelta(days=400), timedelta(days=400_000))


def around(asked: Question, start: datetime, end: datetime) -> tuple[datetime | None, datetime | None]:
    """The last fire time before `start`, and the first after `end`."""
    eras = [era for era in asked.trail.eras if not era.cancel]
    before = next(filter(None, (_last(era, start - _TICK) for era in reversed(eras))), None)
    after = next(filter(None, (_first(era, end) for era in eras)), None)
    # A job that follows others has only the times of its runs.
    ran = [time for _, time in run_lookup.latest(asked.job.pk)] if asked.job.dependent else []
    if len(ran) == run_lookup.MAX_RUNS_SEARCHED and start < min(ran):
        return None, None
    return (
        max(filter(None, [before, *(time for time in ran if time < start)]), default=None),
        min(filter(None, [after, *(time for time in ran if time > end)]), default=None),
    )


def _last(era: SchedulePeriod, end: datetime) -> datetime | None:
    start, end = _start(era), min(end, era.until)
    if start > end or not (schedule := era.schedule):
        return None
    for back in _LOOKS_BACK:
        if found := schedule.stretch(max(start, end - back), end):
            return found.last
    return None


def _first(era: SchedulePeriod, after: datetime) -> datetime | None:
    if era.until <= after or not (schedule := era.schedule):
        return None
    return next(schedule.between(max(_start(era), after + _TICK), era.until), None)


def _start(era: SchedulePeriod) -> datetime:
    """Only a one-time job can be given a fire time that has passed."""
    return EARLIEST if era.job.run_at else era.since + _TICK
