"""What a transition tells those who raise alerts, in the transition's own transaction."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db import connection

from runs.db import bulk
from runs.models import AlertSignal, Incident


class NewSignal(NamedTuple):
    job_id: int
    idempotency_key: UUID | None
    scheduled_for: datetime
    trouble: str = ""  # none is a success
    cause: str = ""
    times: int = 1


def record(found: Iterable[NewSignal], now: datetime) -> None:
    bulk.insert(AlertSignal, [each._asdict() | {"at": now} for each in found])


def troubled(job_ids: Collection[int]) -> set[int]:
    """Those of the jobs whose successes are news.

    One statement, since a scheduler turns a finding into an incident, and two could miss both.
    """
    if not job_ids:
        return set()
    among, listed = bulk.among_sql("job_id", job_ids)
    with connection.cursor() as cursor:  # each batch asks this, and the ORM would take longer than the server
        cursor.execute(
            f"SELECT job_id FROM {Incident._meta.db_table} WHERE {among}"
            f" UNION SELECT job_id FROM {AlertSignal._meta.db_table} WHERE {among} AND trouble <> ''",
            [listed, listed],
        )
        return {job_id for (job_id,) in cursor}


def task_missing(queue: str) -> str:
    """Return the cause for a run that is late because the workers' code lacks its task."""
    return f"No worker of the queue {queue} has its task."


def unbegun(queue: str, attempts: int) -> str:
    """The cause of a run's being late."""
    return f"No worker of the queue {queue} began {'its retry' if attempts else 'it'} in time."
