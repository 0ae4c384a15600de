"""What a transition leaves for others to do, in the transition's own transaction."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from runs import bulk
from runs.models import Notice, Nudge


def nudge(job_ids: Iterable[int | None]) -> None:
    bulk.insert(Nudge, [{"job_id": job_id} for job_id in set(job_ids) if job_id is not None])


def notify(ended: Iterable[tuple[int, UUID, datetime, str]], now: datetime) -> None:
    """Leave a notice for each run, given by its job, key, `scheduled_for` and final status."""
    names = ("job_id", "idempotency_key", "scheduled_for", "status")
    bulk.insert(Notice, [dict(zip(names, run, strict=True), at=now) for run in ended])
