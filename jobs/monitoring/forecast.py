"""How many runs each of the next 1,440 minutes will bring. It reads a bounded number of jobs."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Max, Min

from jobs import schedules
from jobs.models import Job, JobSearchRow
from jobs.scheduler import timetable
from runs.access.callers import team_ids_of
from runs.db import bulk
from runs.db.transactions import indexed_reads

MINUTES = 1440
MAX_JOBS_READ = 20_000  # jobs; beyond that many, the rest is estimated from a sample of as many ids
MAX_SCHEDULES_EXPANDED = 600  # schedules; beyond that many, half are the commonest and half a sample
_MINUTE = timedelta(minutes=1)
_FRESH_SECONDS = 60


class Forecast(NamedTuple):
    start: datetime
    per_minute: list[int]
    estimated: bool


class _Walk(NamedTuple):
    """Jobs that fire alike."""

    job: Any  # one of them
    first: datetime
    weights: dict[int, float]  # how many of them, by the minutes that jitter adds


_recent: dict[Any, tuple[float, Forecast]] = {}


def forecast(user: Any, now: datetime) -> Forecast:
    """Of the user's teams. Jobs that follow others, and those that are paused now, are left out."""
    teams, moment = team_ids_of(user), time.monotonic()
    for stale, (until, _) in list(_recent.items()):
        if until <= moment:
            _recent.pop(stale, None)
    key = (None if teams is None else frozenset(teams), now.replace(second=0, microsecond=0))
    if known := _recent.get(key):
        return known[1]
    made = compute(teams, now)
    # A quick one is made anew each time, so that a new job shows at once.
    if time.monotonic() - moment > 0.05:
        _recent[key] = moment + _FRESH_SECONDS, made
    return made


def compute(teams: Sequence[int] | None, now: datetime) -> Forecast:
    start = now.replace(second=0, microsecond=0)
    with indexed_reads():
        jobs, sampled = _jobs(teams, start + MINUTES * _MINUTE)
    counts, walks = [0.0] * MINUTES, dict[Any, _Walk]()
    for job, weight in jobs:
        offset = schedules.jitter_offset(job.seed, job.jitter_seconds)
        if job.run_at:
            counts[max(job.next_run_at - start, timedelta(0)) // _MINUTE] += weight
        elif job.every_seconds:
            key = (job.every_seconds, job.next_run_at.replace(second=0, microsecond=0), job.ends_at)
            walks.setdefault(key, _Walk(job, job.next_run_at, defaultdict(float))).weights[0] += weight
        else:
            first = job.next_run_at - offset
            walk = _Walk(job, first, defaultdict(float))
            walks.setdefault((job.cron, job.timezone, first, job.ends_at), walk).weights[
                offset // _MINUTE
            ] += weight
    for walk, scale in _some_of(list(walks.values())):
        for minute, times in _fire_minutes(walk, start):
            for later, weight in walk.weights.items():
                if 0 <= minute + later < MINUTES:
                    counts[minute + later] += times * weight * scale
    return Forecast(start, [round(count) for count in counts], sampled or len(walks) > MAX_SCHEDULES_EXPANDED)


def _jobs(teams: Sequence[int] | None, end: datetime) -> tuple[list[tuple[Any, float]], bool]:
    """Jobs that fire before `end`, each with the number that it stands for; and whether any were sampled."""
    columns = ("team_id", *timetable.TIMING_COLUMNS)
    coming = Job.objects.filter(next_run_at__lt=end).values_list(*columns, named=True)
    if teams is not None:
        ids = list(
            JobSearchRow.objects.filter(team_id__in=teams).values_list("id", flat=True)[: MAX_JOBS_READ + 1]
        )
        if len(ids) <= MAX_JOBS_READ:
            return [(job, 1) for job in bulk.read(coming.filter(bulk.IdIn("id", ids)))], False
    soonest = bulk.read(coming.order_by("next_run_at")[: MAX_JOBS_READ + 1])
    found: list[tuple[Any, float]] = [(job, 1) for job in soonest]
    if sampled := len(soonest) > MAX_JOBS_READ:
        edge = soonest[-1].next_run_at
        low, high = Job.objects.aggregate(Min("pk"), Max("pk")).values()
        ids = random.Random(0).sample(range(low, high + 1), MAX_JOBS_READ)
        rest = bulk.read(coming.filter(bulk.IdIn("id", ids), next_run_at__gte=edge))
        found = [each for each in found if each[0].next_run_at < edge]
        found += [(job, (high - low + 1) / MAX_JOBS_READ) for job in rest]
    return [each for each in found if teams is None or each[0].team_id in teams], sampled


def _some_of(walks: list[_Walk]) -> list[tuple[_Walk, float]]:
    if len(walks) <= MAX_SCHEDULES_EXPANDED:
        return [(walk, 1) for walk in walks]
    walks.sort(key=lambda walk: -sum(walk.weights.values()))
    half = MAX_SCHEDULES_EXPANDED // 2
    sample = random.Random(0).sample(walks[half:], half)
    return [(walk, 1) for walk in walks[:half]] + [(walk, len(walks) / half - 1) for walk in sample]


def _fire_minutes(walk: _Walk, start: datetime) -> Iterator[tuple[int, int]]:
    """Minutes from `start`, each with its number of fire times."""
    job, first = walk.job, walk.first
    if job.every_seconds:
        yield from _grid_minutes(first - start, timedelta(seconds=job.every_seconds), job.ends_at, start)
        return
    since = max(first, start - max(walk.weights) * _MINUTE)
    try:
        for fire_time in timetable.schedule_of(job).between(since, since + (MINUTES + 1) * _MINUTE):
            yield (fire_time - start) // _MINUTE, 1
    except schedules.ScheduleError:
        return  # a scheduler will pause it


def _grid_minutes(
    first: timedelta, every: timedelta, ends_at: datetime | None, start: datetime
) -> Iterator[tuple[int, int]]:
    end = min(MINUTES * _MINUTE, ends_at - start + timedelta.resolution if ends_at else timedelta.max)
    at = first if first >= timedelta(0) else first % every
    while at < end:
        minute = at // _MINUTE
        times = -((at - min((minute + 1) * _MINUTE, end)) // every)
        yield minute, times
        at += times * every
