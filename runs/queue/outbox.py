"""What a transition leaves for others to do, in the transition's own transaction."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from runs.db import bulk
from runs.models import OverlapCheck, RunEnded


class Ended(NamedTuple):
    job_id: int
    idempotency_key: UUID
    scheduled_for: datetime
    status: str
    behind_schedule: bool = False


def request_overlap_checks(job_ids: Iterable[int | None]) -> None:
    bulk.insert(OverlapCheck, [{"job_id": job_id} for job_id in set(job_ids) if job_id is not None])


def notify(ended: Iterable[Ended], now: datetime) -> None:
    """Leave a notice of each run's end for the jobs that depend on its job."""
    bulk.insert(RunEnded, [run._asdict() | {"at": now} for run in ended])
