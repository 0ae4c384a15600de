"""Forecast the number of runs in each minute of the next day, from a bounded number of jobs."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Max, Min

from jobs import schedules
from jobs.models import Job, JobSearchRow
from jobs.scheduler import job_timing
from runs.access.callers import team_ids_of
from runs.db import bulk
from runs.db.transactions import indexed_reads

MINUTES = 1440
MAX_JOBS_READ = 20_000  # The rest are estimated from a sample of as many ids.
MAX_SCHEDULES_EXPANDED = 600  # If there are more, half of these are the commonest and half are a sample.
_MINUTE = timedelta(minutes=1)
_CACHE_SECONDS = 60
_SLOW_SECONDS = 0.05


class Forecast(NamedTuple):
    start: datetime
    per_minute: list[int]
    estimated: bool


class _ScheduleGroup(NamedTuple):
    """Jobs that have the same fire times, apart from jitter."""

    job: Any  # any one of them
    first: datetime  # their next fire time
    weights: dict[int, float]  # how many of them there are, by the minutes that jitter adds


_cache: dict[Any, tuple[float, Forecast]] = {}  # Each forecast comes with its monotonic expiry time.


def forecast(user: Any, now: datetime) -> Forecast:
    """Return the forecast for the user's teams. Only a slow one is cached, so new jobs show at once."""
    teams, began = team_ids_of(user), time.monotonic()
    for old_key, (expires_at, _) in list(_cache.items()):
        if expires_at <= began:
            _cache.pop(old_key, None)
    key = (None if teams is None else frozenset(teams), now.replace(second=0, microsecond=0))
    if cached := _cache.get(key):
        return cached[1]
    result = compute(teams, now)
    if time.monotonic() - began > _SLOW_SECONDS:
        _cache[key] = began + _CACHE_SECONDS, result
    return result


def compute(teams: Sequence[int] | None, now: datetime) -> Forecast:
    """Return the forecast for these teams, or for all. Dependent jobs and paused jobs are left out."""
    start = now.replace(second=0, microsecond=0)
    with indexed_reads():
        jobs, sampled = _read_jobs(teams, start + MINUTES * _MINUTE)
    counts, groups = [0.0] * MINUTES, dict[Any, _ScheduleGroup]()
    for job, weight in jobs:
        if job.run_at:
            counts[max(job.next_run_at - start, timedelta(0)) // _MINUTE] += weight
            continue
        if job.every_seconds:
            offset, first = timedelta(0), job.next_run_at  # Its jitter shifts all its runs alike.
            key: Any = (job.every_seconds, first.replace(second=0, microsecond=0), job.ends_at)
        else:
            offset = schedules.jitter_offset(job.seed, job.jitter_seconds)
            first = job.next_run_at - offset
            key = (job.cron, job.timezone, first, job.ends_at)
        group = groups.setdefault(key, _ScheduleGroup(job, first, defaultdict(float)))
        group.weights[offset // _MINUTE] += weight
    for group, scale in _sample(list(groups.values())):
        for minute, times in _fire_minutes(group, start):
            for delay, weight in group.weights.items():
                if 0 <= minute + delay < MINUTES:
                    counts[minute + delay] += times * weight * scale
    estimated = sampled or len(groups) > MAX_SCHEDULES_EXPANDED
    return Forecast(start, [round(count) for count in counts], estimated)


def _read_jobs(teams: Sequence[int] | None, end: datetime) -> tuple[list[tuple[Any, float]], bool]:
    """Return the jobs that fire before `end`, each with how many it stands for, and whether it sampled."""
    columns = ("team_id", *job_timing.TIMING_COLUMNS)
    upcoming = Job.objects.filter(next_run_at__lt=end).values_list(*columns, named=True)
    if teams is not None:
        teams_jobs = JobSearchRow.objects.filter(team_id__in=teams)
        ids = list(teams_jobs.values_list("id", flat=True)[: MAX_JOBS_READ + 1])
        if len(ids) <= MAX_JOBS_READ:
            return [(job, 1) for job in bulk.read(upcoming.filter(bulk.IdIn("id", ids)))], False
    soonest = bulk.read(upcoming.order_by("next_run_at")[: MAX_JOBS_READ + 1])
    weighted: list[tuple[Any, float]] = [(job, 1) for job in soonest]
    if sampled := len(soonest) > MAX_JOBS_READ:
        edge = soonest[-1].next_run_at
        low, high = Job.objects.aggregate(Min("pk"), Max("pk")).values()
        ids = random.Random(0).sample(range(low, high + 1), MAX_JOBS_READ)
        rest = bulk.read(upcoming.filter(bulk.IdIn("id", ids), next_run_at__gte=edge))
        weighted = [(job, 1) for job in soonest if job.next_run_at < edge]
        weighted += [(job, (high - low + 1) / MAX_JOBS_READ) for job in rest]
    return [(job, weight) for job, weight in weighted if teams is None or job.team_id in teams], sampled


def _sample(groups: list[_ScheduleGroup]) -> list[tuple[_ScheduleGroup, float]]:
    """Return the groups to expand, each with how many groups it stands for."""
    if len(groups) <= MAX_SCHEDULES_EXPANDED:
        return [(group, 1) for group in groups]
    groups.sort(key=lambda group: -sum(group.weights.values()))
    half = MAX_SCHEDULES_EXPANDED // 2
    sample = random.Random(0).sample(groups[half:], half)
    return [(group, 1) for group in groups[:half]] + [(group, len(groups) / half - 1) for group in sample]


def _fire_minutes(group: _ScheduleGroup, start: datetime) -> Iterator[tuple[int, int]]:
    """Yield minutes after `start`, each with its number of fire times."""
    job, first = group.job, group.first
    if job.every_seconds:
        yield from _interval_minutes(first - start, timedelta(seconds=job.every_seconds), job.ends_at, start)
        return
    since = max(first, start - max(group.weights) * _MINUTE)
    try:
        for fire_time in job_timing.schedule_of(job).between(since, since + (MINUTES + 1) * _MINUTE):
            yield (fire_time - start) // _MINUTE, 1
    except schedules.ScheduleError:
        return  # A scheduler will pause the job.


def _interval_minutes(
    first: timedelta, every: timedelta, ends_at: datetime | None, start: datetime
) -> Iterator[tuple[int, int]]:
    """Yield an interval's minutes and their counts, without visiting each fire time."""
    end = min(MINUTES * _MINUTE, ends_at - start + timedelta.resolution if ends_at else timedelta.max)
    at = first if first >= timedelta(0) else first % every
    while at < end:
        minute = at // _MINUTE
        times = -((at - min((minute + 1) * _MINUTE, end)) // every)  # This division rounds up.
        yield minute, times
        at += times * every
