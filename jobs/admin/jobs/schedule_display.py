"""Describes a job's schedule, and lists its next fire times, for a page."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from jobs import schedules
from jobs.models import Dependency, Job
from jobs.scheduler.timetable import schedule_of, zone_or_utc
from runs.formats.humanize import quoted_list

_UPCOMING_COUNT = 5


class Upcoming(NamedTuple):
    description: str
    times: list[datetime]
    warnings: list[str]


def describe_schedules(jobs: Sequence[Job]) -> dict[int, str]:
    """Return the description of each job's schedule by job id, in one query."""
    upstream = defaultdict(list)
    edges = Dependency.objects.filter(downstream_id__in=[job.pk for job in jobs if job.dependent])
    for job_id, name in edges.order_by("upstream_id").values_list("downstream_id", "upstream__name"):
        upstream[job_id].append(name)
    return {job.pk: describe_upstreams(upstream[job.pk]) if job.dependent else _describe(job) for job in jobs}


def describe_upstreams(names: Sequence[str], limit: int = 2) -> str:
    return f"After {quoted_list(names, limit)}"


def upcoming(job: Job, now: datetime) -> Upcoming:
    """Return the next fire times of a job that is not a dependent, saved or not. May raise ScheduleError."""
    schedule = schedule_of(job)
    times: list[datetime] = []
    while len(times) < _UPCOMING_COUNT and (time := schedule.next_after(times[-1] if times else now)):
        times.append(time)
    warnings = [*schedule.warnings, *schedules.clock_change_notes(schedule, times)]
    return Upcoming(_describe(job), times, warnings)


def _describe(job: Job) -> str:
    if job.run_at:
        return f"Once, at {job.run_at.astimezone(zone_or_utc(job)):%Y-%m-%d %H:%M:%S}"
    try:
        return schedule_of(job).describe()
    except schedules.ScheduleError as error:
        return f"Cannot be computed. {error.message}"
