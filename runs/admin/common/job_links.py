"""Links from runs to their jobs. `runs` cannot import `jobs`, so `jobs.admin` registers the lookup here."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple


class JobLink(NamedTuple):
    name: str
    url: str
    zone: tzinfo
    explain_url: str
    run_url: str  # This is empty if the user may not run the job.


# Takes a user and job ids, and returns in one query the links of the jobs that the user may view.
JobLookup = Callable[[Any, Collection[int]], Mapping[int, JobLink]]

_lookups: list[JobLookup] = []


def register(lookup: JobLookup) -> None:
    _lookups.append(lookup)


def find(user: Any, job_ids: Iterable[int | None]) -> dict[int | None, JobLink]:
    """Return the links by job id. A job that is deleted, or that the user may not view, has none."""
    ids = {job_id for job_id in job_ids if job_id is not None}
    return {job_id: link for lookup in _lookups for job_id, link in lookup(user, ids).items()}


def attach(user: Any, rows: Sequence[Any]) -> None:
    """Set `job_link` on each row from its `job_id`. The link may be None."""
    links = find(user, (row.job_id for row in rows))
    for row in rows:
        row.job_link = links.get(row.job_id)
