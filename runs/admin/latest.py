"""The latest runs of jobs, however long their history."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from runs.models import Run
from runs.paging import newest_first

STRIP_LENGTH = 10
_ANY_JOB = -1


@dataclass
class Strip:
    runs: list[Run] = field(default_factory=list)  # oldest first

    def __str__(self) -> str:
        counts = Counter(run.status for run in self.runs)
        others = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        return f"Latest run: {self.runs[-1].status}. Of the last {len(self.runs)}: {others}."


def strips(job_ids: Collection[int]) -> dict[int | None, Strip]:
    """By job id, in one query."""
    if not job_ids:
        return {}
    of_one = newest_first(Run.objects.only("job_id", "status", "scheduled_for"), _ANY_JOB)[:STRIP_LENGTH]
    sql, params = of_one.query.sql_with_params()
    of_all = " UNION ALL ".join([f"SELECT * FROM ({sql}) AS latest"] * len(job_ids))
    found: dict[int | None, Strip] = {}
    values = [pk if param == _ANY_JOB else param for pk in job_ids for param in params]
    for run in Run.objects.raw(f"{of_all} ORDER BY 1", values):
        found.setdefault(run.job_id, Strip()).runs.append(run)
    return found
