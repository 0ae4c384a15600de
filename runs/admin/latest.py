"""The latest runs of jobs, however long their history."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from django.db.models import QuerySet

from runs.models import Run

STRIP_LENGTH = 10


@dataclass
class Strip:
    runs: list[Run] = field(default_factory=list)  # oldest first

    def __str__(self) -> str:
        counts = Counter(run.status for run in self.runs)
        others = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        return f"Latest run: {self.runs[-1].status}. Of the last {len(self.runs)}: {others}."


def newest_first(runs: QuerySet[Run], job_id: int) -> QuerySet[Run]:
    """Given `job_id = x`, PostgreSQL may walk the primary key. A range leaves it only the job's index."""
    return runs.filter(job_id__range=(job_id, job_id)).order_by("-job_id", "-pk")


def strips(job_ids: Collection[int]) -> dict[int | None, Strip]:
    """By job id, in one query."""
    if not job_ids:
        return {}
    of_one = newest_first(Run.objects.only("job_id", "status", "scheduled_for"), 0)[:STRIP_LENGTH]
    sql, params = of_one.query.sql_with_params()
    of_all = " UNION ALL ".join([f"SELECT * FROM ({sql}) AS latest"] * len(job_ids))
    found: dict[int | None, Strip] = {}
    for run in Run.objects.raw(f"{of_all} ORDER BY 1", [pk for pk in job_ids for _ in params]):
        found.setdefault(run.job_id, Strip()).runs.append(run)
    return found
