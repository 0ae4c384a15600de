"""Each job's most recent runs, for the list of jobs."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from runs.db import queries
from runs.models import Run

RECENT_RUN_COUNT = 10


@dataclass
class RecentRuns:
    runs: list[Run] = field(default_factory=list)  # Oldest first.

    def __str__(self) -> str:
        counts = Counter(run.status for run in self.runs)
        summary = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        return f"Latest run: {self.runs[-1].status}. Of the last {len(self.runs)}: {summary}."


def recent_runs_by_job(job_ids: Collection[int]) -> dict[int | None, RecentRuns]:
    """Return each job's recent runs by job id, in one query."""
    runs = Run.objects.only("job_id", "status", "scheduled_for")
    found: dict[int | None, RecentRuns] = {}
    for run in queries.latest_runs(runs, job_ids, RECENT_RUN_COUNT):
        found.setdefault(run.job_id, RecentRuns()).runs.append(run)
    return found
