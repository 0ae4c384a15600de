"""Retention. A job's `pruned_until` moves in the transaction that removes its runs, so none is reopened."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import BigIntegerField, Exists, OuterRef, Subquery
from django.db.models.functions import Coalesce

from jobs.models import (
    AuditAction,
    AuditEvent,
    CatchUpRange,
    Dependency,
    EarlierResult,
    Job,
    JobSearchRow,
    JobSetMember,
    JobStatus,
)
from runs.conf import conf
from runs.db import bulk
from runs.db.transactions import bounded_atomic, has_rows, lock_available
from runs.models import Incident, Run
from runs.models.states import Trigger
from runs.queue import retention

KEPT_PER_JOB = 3

_RUN_FIELDS = ("id", "job_id", "trigger", "scheduled_for", "stretch_until")
_OVER = (JobStatus.COMPLETED, JobStatus.CANCELLED)


def prune_runs(now: datetime, limit: int = 1000) -> int:
    """Remove up to `limit` expired runs, or keep them as the last of their job. Returns how many."""
    expired = retention.expired(_cutoff(now))
    if not has_rows(expired):
        return 0
    with bounded_atomic():
        runs = lock_available(expired.values_list(*_RUN_FIELDS, named=True), limit)
        jobs, busy = _take_jobs({run.job_id for run in runs} - {None})
        runs = [run for run in runs if run.job_id not in busy]
        # Those that were kept before have to make room for these.
        kept = Run.objects.filter(bulk.IdIn("job_id", jobs), kept=True)
        earlier = lock_available(kept.values_list(*_RUN_FIELDS, named=True))
        gone = [
            run for run in runs + earlier if run.job_id not in jobs or run.id < jobs[run.job_id].keep_from
        ]
        retention.delete({run.id for run in gone})
        retention.keep({run.id for run in runs} - {run.id for run in gone})
        _note_pruned(jobs, gone)
        _clear({job.id for job in jobs.values() if job.run_at and job.status in _OVER})
    return len(runs)


def prune_jobs(now: datetime, limit: int = 1000) -> int:
    """Remove what no run leads retention to: one-time jobs that were cancelled, and notes of deletions."""
    cancelled = Job.objects.filter(clear_from__lt=_cutoff(now)).order_by("clear_from")
    deletions = AuditEvent.objects.filter(action=AuditAction.DELETED, at__lt=_cutoff(now)).order_by("at")
    if not has_rows(cancelled) and not has_rows(deletions):
        return 0
    with bounded_atomic():
        jobs = lock_available(cancelled.values_list("id", "run_at", "status", named=True), limit)
        bulk.update(Job, [{"id": job.id, "clear_from": None} for job in jobs])
        _clear({job.id for job in jobs if job.run_at and job.status in _OVER})
        event_ids = lock_available(deletions.values_list("id", flat=True), limit)
        bulk.delete(AuditEvent, "id", event_ids)
    return len(jobs) + len(event_ids)


def prune_results(now: datetime, limit: int = 1000) -> int:
    """Remove up to `limit` expired upstream results whose round never fired. Return how many."""
    expired = EarlierResult.objects.filter(noted_at__lt=_cutoff(now)).order_by("noted_at")
    if not has_rows(expired):
        return 0
    with bounded_atomic():
        ids = lock_available(expired.values_list("id", flat=True), limit)
        bulk.delete(EarlierResult, "id", ids)
    return len(ids)


def _cutoff(now: datetime) -> datetime:
    return now - timedelta(days=conf.retention_days)


def _take_jobs(job_ids: set[int]) -> tuple[dict[int, Any], set[int]]:
    """Those that could be locked, and the ids of those that could not. The rest have been deleted."""
    newest = Run.objects.filter(job_id=OuterRef("id")).order_by("-id").values("id")
    keep_from = Coalesce(Subquery(newest[KEPT_PER_JOB - 1 : KEPT_PER_JOB]), 0, output_field=BigIntegerField())
    wanted = Job.objects.filter(bulk.IdIn("id", job_ids)).annotate(keep_from=keep_from)
    fields = ("id", "status", "run_at", "pruned_until", "keep_from")
    jobs = {job.id: job for job in lock_available(wanted.values_list(*fields, named=True))}
    busy = Job.objects.filter(bulk.IdIn("id", job_ids - jobs.keys()))
    return jobs, set(busy.values_list("id", flat=True))


def _note_pruned(jobs: dict[int, Any], gone: list[Any]) -> None:
    until: dict[int, datetime] = {}
    for run in gone:
        if run.job_id in jobs and run.trigger != Trigger.MANUAL:
            time = run.stretch_until or run.scheduled_for
            until[run.job_id] = max(time, until.get(run.job_id) or jobs[run.job_id].pruned_until or time)
    bulk.update(Job, [{"id": job_id, "pruned_until": time} for job_id, time in until.items()])


def _clear(job_ids: set[int]) -> None:
    """Remove those of these locked, finished one-time jobs whose runs have all expired.

    A `run_at` that has run is then older than retention, so it is refused if anyone gives it again.
    """
    if not job_ids:
        return
    needed = (
        Run.objects.filter(job_id=OuterRef("id"), kept=False),
        Dependency.objects.filter(upstream_id=OuterRef("id")),
        CatchUpRange.objects.filter(job_id=OuterRef("id")),
    )
    spent = Job.objects.filter(bulk.IdIn("id", job_ids), *(~Exists(rows) for rows in needed))
    job_ids = set(spent.values_list("id", flat=True))
    runs = Run.objects.filter(bulk.IdIn("job_id", job_ids))
    kept = dict(lock_available(runs.filter(kept=True).values_list("id", "job_id")))
    job_ids -= {job_id for pk, job_id in runs.values_list("id", "job_id") if pk not in kept}  # being retried
    retention.delete([pk for pk, job_id in kept.items() if job_id in job_ids])
    bulk.delete(AuditEvent, "job_id", job_ids)
    bulk.delete(JobSearchRow, "id", job_ids)
    bulk.delete(JobSetMember, "job_id", job_ids)
    bulk.delete(Incident, "job_id", job_ids)
    bulk.delete(Job, "id", job_ids)
