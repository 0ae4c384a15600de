"""Firing by the clock. A run is recorded, and its job moved on, in one transaction."""

import logging
from collections.abc import Sized
from datetime import datetime

from django.db.models import QuerySet

from jobs.models import CatchUpRange, Job, JobStatus
from jobs.operations import status
from jobs.scheduler import timetable
from jobs.scheduler.firing import FiringBatch
from jobs.scheduler.timetable import Timetable
from jobs.schedules import ScheduleError
from runs import queue
from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available
from runs.models.states import Overlap

logger = logging.getLogger(__name__)

_RUNS_PER_STEP = 2000  # about; shared among the jobs of the step, so that one far behind delays no other


def fire_due(now: datetime, limit: int = 1000, since: datetime | None = None) -> int:
    """Fire up to `limit` due jobs. Returns how many."""
    due = Job.objects.filter(next_run_at__lte=now).order_by("next_run_at")
    return fire(due.filter(next_run_at__gte=since) if since else due, now, limit)


def fire(due: QuerySet[Job], now: datetime, limit: int) -> int:
    with bounded_atomic():
        jobs = _take_rows(due, limit)
        backlogged = _with_backlog([job.id for job in jobs if job.overlap == Overlap.QUEUE])
        firing, moved, room = FiringBatch(now), [], _room(jobs)
        for job in jobs:
            table = Timetable(job)
            try:
                time = firing.fire(table, room, has_backlog=job.id in backlogged)
            except ScheduleError as error:
                _pause_broken(job.id, error, now)
                continue
            moved.append(
                {
                    "id": job.id,
                    "status": JobStatus.ACTIVE if time else JobStatus.COMPLETED,
                    "next_run_at": table.due(time),
                    "last_scheduled_at": firing.latest.get(job.id, job.last_scheduled_at),
                }
            )
        firing.record()
        bulk.update(Job, moved)
    return len(jobs)


def drain_backlogs(now: datetime, limit: int = 200) -> int:
    """Record runs for the oldest backlogs, each job's in order. Returns how many jobs that was."""
    job_ids = set(CatchUpRange.objects.order_by("id").values_list("job_id", flat=True)[:limit])
    if not job_ids:
        return 0
    with bounded_atomic():
        jobs = {job.id: job for job in _take_rows(Job.objects.filter(bulk.IdIn("id", job_ids)))}
        backlogs = CatchUpRange.objects.filter(bulk.IdIn("job_id", jobs)).order_by("-id")
        firing, moved, spent = FiringBatch(now), [], []
        for backlog in {backlog.job_id: backlog for backlog in backlogs}.values():
            try:
                time = firing.drain(Timetable(jobs[backlog.job_id]), backlog, _room(jobs))
            except ScheduleError as error:
                time = None
                firing.abandon(Timetable(jobs[backlog.job_id]), backlog.first)
                logger.error("A backlog cannot be computed: %s", error, extra={"job": backlog.job_id})
            if time:
                moved.append({"id": backlog.pk, "first": time})
            else:
                spent.append(backlog.pk)
        firing.record()
        bulk.update(CatchUpRange, moved)
        bulk.delete(CatchUpRange, "id", spent)
    return len(jobs)


def end_pauses(now: datetime, limit: int = 200) -> int:
    """Resume the jobs whose pause has run out. Returns how many."""
    over = Job.objects.filter(paused_until__lte=now).order_by("paused_until")
    with bounded_atomic():
        jobs = lock_available(over, limit)
        for job in jobs:
            status.end_pause_if_over(job, now)
            job.save()
    return len(jobs)


def _take_rows(jobs: QuerySet[Job], limit: int | None = None) -> list[Job]:
    """Rows that read like jobs. Making model instances would take longer than all the rest."""
    rows = lock_available(jobs.values_list(*timetable.FIELDS, named=True), limit)
    busy = queue.lock_runs_to_replace(job.id for job in rows if job.overlap == Overlap.REPLACE)
    return [job for job in rows if job.id not in busy]


def _with_backlog(job_ids: list[int]) -> set[int]:
    backlogs = CatchUpRange.objects.filter(bulk.IdIn("job_id", job_ids))
    return set(backlogs.values_list("job_id", flat=True)) if job_ids else set()


def _room(jobs: Sized) -> int:
    return max(1, _RUNS_PER_STEP // max(1, len(jobs)))


def _pause_broken(job_id: int, error: ScheduleError, now: datetime) -> None:
    logger.error("Paused, because its schedule cannot be computed: %s", error, extra={"job": job_id})
    job = Job.objects.get(pk=job_id)
    status.pause_broken(job, error, now)
    job.save()
