"""The steps that fire jobs by the clock. Each records runs and advances their jobs in one transaction."""

import logging
from datetime import datetime

from django.db.models import QuerySet

from jobs.models import CatchUpRange, Job
from jobs.operations import status
from jobs.scheduler.firing import FiringBatch
from jobs.scheduler.job_timing import JobTiming, lock_timings
from jobs.schedules import ScheduleError
from runs import queue
from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available
from runs.models.states import Overlap

logger = logging.getLogger(__name__)

_RUNS_PER_STEP = 2000  # The jobs of a step share these, so that one that is far behind delays no other.


def fire_due(now: datetime, limit: int = 1000, since: datetime | None = None) -> int:
    """Fire up to `limit` due jobs, and return how many."""
    due = Job.objects.filter(next_run_at__lte=now).order_by("next_run_at")
    return fire_jobs(due.filter(next_run_at__gte=since) if since else due, now, limit)


def fire_jobs(jobs: QuerySet[Job], now: datetime, limit: int) -> int:
    with bounded_atomic():
        tables = _lock_for_firing(jobs, limit)
        in_order = [table.id for table in tables if table.options.overlap == Overlap.QUEUE]
        ranges = CatchUpRange.objects.filter(bulk.IdIn("job_id", in_order))
        backlogged = set(ranges.values_list("job_id", flat=True)) if in_order else set()
        batch, advanced, runs_per_job = FiringBatch(now), [], max(1, _RUNS_PER_STEP // (len(tables) or 1))
        for table in tables:
            try:
                next_time = batch.fire(table, runs_per_job, has_backlog=table.id in backlogged)
            except ScheduleError as error:
                _pause_broken(table.id, error, now)
            else:
                advanced.append(status.advanced_row(table, next_time, batch.last_scheduled_at(table)))
        batch.save()
        bulk.update(Job, advanced)
    return len(tables)


def fire_catch_up_ranges(now: datetime, limit: int = 200) -> int:
    """Record runs for the oldest backlogs, and return the number of jobs."""
    job_ids = set(CatchUpRange.objects.order_by("id").values_list("job_id", flat=True)[:limit])
    if not job_ids:
        return 0
    with bounded_atomic():
        tables = {table.id: table for table in _lock_for_firing(Job.objects.filter(bulk.IdIn("id", job_ids)))}
        newest_first = CatchUpRange.objects.filter(bulk.IdIn("job_id", tables)).order_by("-id")
        oldest_by_job = {deferred.job_id: deferred for deferred in newest_first}
        batch, advanced, finished = FiringBatch(now), [], []
        for job_id, deferred in oldest_by_job.items():
            try:
                first_left = batch.catch_up(tables[job_id], deferred, max(1, _RUNS_PER_STEP // len(tables)))
            except ScheduleError as error:
                first_left = None
                batch.skip_uncomputable(tables[job_id], deferred.first)
                logger.error("A backlog cannot be computed: %s", error, extra={"job": job_id})
            if first_left:
                advanced.append({"id": deferred.pk, "first": first_left})
            else:
                finished.append(deferred.pk)
        batch.save()
        bulk.update(CatchUpRange, advanced)
        bulk.delete(CatchUpRange, "id", finished)
    return len(tables)


def end_pauses(now: datetime, limit: int = 200) -> int:
    """Resume up to `limit` jobs whose pause has expired, and return how many."""
    with bounded_atomic():
        jobs = lock_available(Job.objects.filter(paused_until__lte=now).order_by("paused_until"), limit)
        status.end_expired_pauses(jobs, now)
    return len(jobs)


def _lock_for_firing(jobs: QuerySet[Job], limit: int | None = None) -> list[JobTiming]:
    """Lock the available jobs, and return those whose firing would not wait for a run's lock."""
    tables = lock_timings(jobs, limit)
    replacing = (table.id for table in tables if table.options.overlap == Overlap.REPLACE)
    busy = queue.lock_runs_to_replace(replacing)
    return [table for table in tables if table.id not in busy]


def _pause_broken(job_id: int, error: ScheduleError, now: datetime) -> None:
    logger.error("Paused, because its schedule cannot be computed: %s", error, extra={"job": job_id})
    job = Job.objects.get(pk=job_id)
    status.pause_broken(job, error, now)
    job.save()
