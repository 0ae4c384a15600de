"""The queues that jobs name and no worker serves, found before any run waits in them."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from jobs.models import Job, JobSearchRow, JobStatus
from runs.access.callers import team_ids_of
from runs.db import bulk, queries
from runs.db.transactions import indexed_reads
from runs.limits.queues import load_queues
from runs.models import Process

# What these bounds hide still shows once a run waits.
MOST_QUEUES = 100
NEWEST_JOBS = 500  # of each queue


def queues(user: Any, live: Sequence[Process]) -> set[str]:
    """Those that an active job of the user's teams names."""
    teams = team_ids_of(user)
    with indexed_reads():
        named = list(islice(queries.distinct_values(JobSearchRow.objects.all(), "queue"), MOST_QUEUES))
        return {
            name
            for name, queue in load_queues(named).items()
            if not any(process.serves(queue) for process in live) and _in_use(name, teams)
        }


def _in_use(queue: str, teams: Sequence[int] | None) -> bool:
    newest = JobSearchRow.objects.filter(queue=queue).order_by("-block", "-id").values_list("id", "team_id")
    ids = [pk for pk, team_id in newest[:NEWEST_JOBS] if teams is None or team_id in teams]
    return bool(ids) and Job.objects.filter(bulk.IdIn("id", ids), status=JobStatus.ACTIVE).exists()
