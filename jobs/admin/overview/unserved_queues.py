"""Finds the queues that jobs use and no worker serves, before any run waits in them."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from jobs.models import Job, JobSearchRow, JobStatus
from runs.access.callers import team_ids_of
from runs.db import bulk, queries
from runs.db.transactions import indexed_reads
from runs.limits.queues import load_queues
from runs.models import Process

# A queue that these bounds miss is still reported once a run waits in it.
MAX_QUEUES = 100
MAX_JOBS_PER_QUEUE = 500


def find(user: Any, live: Sequence[Process]) -> set[str]:
    """Return the unserved queues that an active job of the user's teams uses."""
    teams = team_ids_of(user)
    with indexed_reads():
        named = list(islice(queries.distinct_values(JobSearchRow.objects.all(), "queue"), MAX_QUEUES))
        return {
            name
            for name, queue in load_queues(named).items()
            if not any(process.serves(queue) for process in live) and _in_use(name, teams)
        }


def _in_use(queue: str, teams: Sequence[int] | None) -> bool:
    newest = JobSearchRow.objects.filter(queue=queue).order_by("-block", "-id").values_list("id", "team_id")
    ids = [pk for pk, team_id in newest[:MAX_JOBS_PER_QUEUE] if teams is None or team_id in teams]
    return bool(ids) and Job.objects.filter(bulk.IdIn("id", ids), status=JobStatus.ACTIVE).exists()
