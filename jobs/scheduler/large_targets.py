"""Bounds how much of its jobs' targets a firing step reads. A thousand whole ones could be a gigabyte."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from django.db.models.functions import Left

from jobs.models import Job
from runs.db import bulk
from runs.queue import stored_targets

HEAD_SIZE = 8000  # in characters
# The query that locks the jobs reads this column. Nearly every target fits in it.
TARGET_HEAD = Left("target_json", HEAD_SIZE)

_JOBS_PER_QUERY = 16


def read_some(jobs: Sequence[tuple[int, int]]) -> dict[int, str]:
    """Return by job id the whole targets of as many of these locked jobs as one step may hold.

    The jobs are given in order, as (id, team id). The teams take turns.
    """
    turns: dict[int, count[int]] = defaultdict(count)
    job_ids = [job_id for job_id, _ in sorted(jobs, key=lambda job: next(turns[job[1]]))]
    targets: dict[int, str] = {}
    for start in range(0, len(job_ids), _JOBS_PER_QUERY):
        some = Job.objects.filter(bulk.IdIn("id", job_ids[start : start + _JOBS_PER_QUERY]))
        targets.update(some.values_list("id", "target_json"))
        if sum(map(len, targets.values())) >= stored_targets.BATCH_SIZE:
            break
    return targets
