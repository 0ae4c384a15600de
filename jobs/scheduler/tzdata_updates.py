"""A stored next fire time holds only under the time zone rules that it was computed with."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from jobs import schedules
from jobs.models import Job, JobStatus, TzdataVersion
from jobs.scheduler import timetable
from jobs.scheduler.timetable import schedule_of
from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available


def apply_tzdata_update(now: datetime, limit: int = 2000) -> int:
    """After a change of tzdata, go through all jobs once, `limit` a step. Returns how many were checked.

    While schedulers with different releases run together, each starts over for its own. The last one wins.
    """
    version = schedules.TZDATA_VERSION
    rules, _ = TzdataVersion.objects.get_or_create(pk=1, defaults={"version": version})
    if rules.version == version and rules.checked_to is None:
        return 0
    with bounded_atomic():
        locked = lock_available(TzdataVersion.objects.all())
        if not locked:
            return 0
        rules = locked[0]
        after = rules.checked_to if rules.version == version else 0
        if after is None:
            return 0
        jobs = list(_rows(Job.objects.filter(pk__gt=after).order_by("pk"))[:limit])
        stale = {job.id for job in jobs if _moved(job)}
        taken = lock_available(_rows(Job.objects.filter(bulk.IdIn("id", stale))))
        bulk.update(Job, [row for job in taken if (row := _moved(job))])
        busy = stale - {job.id for job in taken}
        reached = min(busy) - 1 if busy else max((job.id for job in jobs), default=None)
        TzdataVersion.objects.update(version=version, checked_to=reached)
    return 0 if busy else len(jobs)


def _rows(jobs: QuerySet[Job]) -> QuerySet[Job, Any]:
    return jobs.values_list("id", "armed_at", *timetable.TIMING, named=True)


def _moved(job: Any) -> dict[str, Any] | None:
    if not job.cron or job.next_run_at is None or job.timezone == "UTC":
        return None
    try:
        time = schedule_of(job).next_after(max(job.armed_at, job.last_scheduled_at or job.armed_at))
    except schedules.ScheduleError:
        return None  # firing pauses it, and says why
    due = time and time + schedules.jitter_offset(job.seed, job.jitter_seconds)
    if due == job.next_run_at:
        return None
    return {"id": job.id, "next_run_at": due, "status": JobStatus.ACTIVE if due else JobStatus.COMPLETED}
