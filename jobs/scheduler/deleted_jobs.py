"""Removes the history of deleted jobs, a batch at a time."""

from datetime import datetime

from jobs.models import AuditAction, AuditEvent, DeletedJob
from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available
from runs.models import Run
from runs.queue import retention


def purge_deleted(now: datetime, limit: int = 1000) -> int:
    """Remove a batch of runs and audit events, and return how many rows. A running run is left for later."""
    with bounded_atomic():
        job_ids = set(lock_available(DeletedJob.objects.order_by("pk").values_list("pk", flat=True), limit))
        runs = Run.objects.filter(bulk.IdIn("job_id", job_ids))
        events = AuditEvent.objects.filter(bulk.IdIn("job_id", job_ids)).exclude(action=AuditAction.DELETED)
        run_ids = lock_available(runs.filter(finished_at__isnull=False).values_list("pk", flat=True), limit)
        event_ids = list(events.values_list("pk", flat=True)[:limit])
        retention.delete(run_ids)
        bulk.delete(AuditEvent, "id", event_ids)
        done = set() if run_ids or event_ids else job_ids - set(runs.values_list("job_id", flat=True))
        bulk.delete(DeletedJob, "job_id", done)
    return len(run_ids) + len(event_ids) + len(done)
