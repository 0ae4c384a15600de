"""Schedules in words."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from jobs import schedules
from jobs.models import Dependency, Job
from jobs.scheduler.timetable import schedule_of, zone_or_utc
from runs.formats.humanize import quoted_list

_TIMES_AHEAD = 5


class Outlook(NamedTuple):
    words: str
    times: list[datetime]
    warnings: list[str]


def schedules_in_words(jobs: Sequence[Job]) -> dict[int, str]:
    """By job id, in one query."""
    upstream = defaultdict(list)
    edges = Dependency.objects.filter(downstream_id__in=[job.pk for job in jobs if job.dependent])
    for job_id, name in edges.order_by("upstream_id").values_list("downstream_id", "upstream__name"):
        upstream[job_id].append(name)
    return {job.pk: after(upstream[job.pk]) if job.dependent else _timed(job) for job in jobs}


def after(names: Sequence[str], most: int = 2) -> str:
    return f"After {quoted_list(names, most)}"


def outlook(job: Job, now: datetime) -> Outlook:
    """The next fire times of a job, saved or not, that has times of its own. Raises ScheduleError."""
    schedule = schedule_of(job)
    times: list[datetime] = []
    while len(times) < _TIMES_AHEAD and (time := schedule.next_after(times[-1] if times else now)):
        times.append(time)
    return Outlook(_timed(job), times, [*schedule.warnings, *schedules.clock_change_notes(schedule, times)])


def _timed(job: Job) -> str:
    if job.run_at:
        return f"Once, at {job.run_at.astimezone(zone_or_utc(job)):%Y-%m-%d %H:%M:%S}"
    try:
        return schedule_of(job).describe()
    except schedules.ScheduleError as error:
        return f"Cannot be computed. {error.message}"
