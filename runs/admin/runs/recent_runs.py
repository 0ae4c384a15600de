"""The latest runs of jobs, however long their history."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from runs.db.paging import newest_first
from runs.models import Run

RECENT_RUN_COUNT = 10
_ANY_JOB = -1


@dataclass
class RecentRuns:
    runs: list[Run] = field(default_factory=list)  # oldest first

    def __str__(self) -> str:
        counts = Counter(run.status for run in self.runs)
        others = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        return f"Latest run: {self.runs[-1].status}. Of the last {len(self.runs)}: {others}."


def recent_runs_by_job(job_ids: Collection[int]) -> dict[int | None, RecentRuns]:
    """By job id, in one query."""
    if not job_ids:
        return {}
    of_one = newest_first(Run.objects.only("job_id", "status", "scheduled_for"), _ANY_JOB)[:RECENT_RUN_COUNT]
    sql, params = of_one.query.sql_with_params()
    of_all = " UNION ALL ".join([f"SELECT * FROM ({sql}) AS latest"] * len(job_ids))
    found: dict[int | None, RecentRuns] = {}
    values = [pk if param == _ANY_JOB else param for pk in job_ids for param in params]
    for run in Run.objects.raw(f"{of_all} ORDER BY 1", values):
        found.setdefault(run.job_id, RecentRuns()).runs.append(run)
    return found
