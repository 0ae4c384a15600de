"""Recomputes the jobs' next fire times when a new tzdata release changes the rules of their zones."""

from datetime import datetime

from jobs import schedules
from jobs.models import Job, TzdataVersion
from jobs.operations import status_changes
from jobs.scheduler.job_timing import TIMING_COLUMNS, schedule_of
from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available


def apply_tzdata_update(now: datetime, limit: int = 2000) -> int:
    """Check the next `limit` jobs if tzdata has changed, and return how many were checked.

    While schedulers with different releases run together, each starts over for its own. The last one wins.
    """
    version = schedules.TZDATA_VERSION
    stored, _ = TzdataVersion.objects.get_or_create(pk=1, defaults={"version": version})
    if stored.version == version and stored.checked_to is None:
        return 0
    with bounded_atomic():
        locked = lock_available(TzdataVersion.objects.all())
        if not locked:
            return 0
        last_id = locked[0].checked_to if locked[0].version == version else 0
        if last_id is None:
            return 0
        timings = Job.objects.only(*TIMING_COLUMNS)
        jobs = list(timings.filter(pk__gt=last_id).order_by("pk")[:limit])
        # Only the jobs that need a change are locked, and those are computed again under the lock.
        outdated = {job.pk for job in jobs if _recompute(job)}
        held = lock_available(timings.filter(bulk.IdIn("id", outdated)))
        status_changes.save_all([job for job in held if _recompute(job)])
        busy = outdated - {job.pk for job in held}
        checked_to = min(busy) - 1 if busy else max((job.pk for job in jobs), default=None)
        TzdataVersion.objects.update(version=version, checked_to=checked_to)
    return 0 if busy else len(jobs)


def _recompute(job: Job) -> bool:
    """Set the instance's next fire time by the current rules, and return whether it changed."""
    if not job.cron or job.next_run_at is None or job.timezone == "UTC":
        return False
    before, counts_from = job.next_run_at, max(filter(None, (job.armed_at, job.last_scheduled_at)))
    try:
        status_changes.set_next_fire_time(job, schedule_of(job).next_after(counts_from))
    except schedules.ScheduleError:
        return False  # Firing will pause the job, and say why.
    return job.next_run_at != before
