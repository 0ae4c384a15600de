"""A run knows its job only by id. Whoever owns the jobs tells these pages how to show one."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple


class JobLink(NamedTuple):
    name: str
    url: str
    zone: tzinfo
    explain_url: str  # takes `at`
    run_url: str  # where to post `scheduled_for` for a new run of it; empty if the user may not


# Given a user and ids: those of the jobs that exist and that the user may view, in one query.
Finder = Callable[[Any, Collection[int]], Mapping[int, JobLink]]

_finders: list[Finder] = []


def provide(finder: Finder) -> None:
    _finders.append(finder)


def find(user: Any, job_ids: Iterable[int | None]) -> dict[int | None, JobLink]:
    ids = {job_id for job_id in job_ids if job_id is not None}
    return {job_id: link for finder in _finders for job_id, link in finder(user, ids).items()}


def attach(user: Any, rows: Sequence[Any]) -> None:
    """Give each row that has a `job_id` a `job_link`, which may be None."""
    links = find(user, (row.job_id for row in rows))
    for row in rows:
        row.job_link = links.get(row.job_id)
