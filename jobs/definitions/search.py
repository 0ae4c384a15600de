"""Finds the jobs that a list shows, for the API and the console."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from jobs.models import Job, JobSearchRow, JobStatus
from jobs.models.definition import ScheduleKind
from jobs.models.job import INACTIVE
from runs.access.callers import team_ids_of, teams_of
from runs.db.paging import IdFinder, PageRequest
from runs.models.blocks import Block
from runs.models.states import Kind


def finder(user: Any, filters: Mapping[str, Any]) -> IdFinder:
    """Return a function that finds a page of the ids of the user's jobs that match the filters."""
    status, key, prefix = filters.get("status"), filters.get("key"), (filters.get("search") or "").casefold()
    lookups = _lookups(user, filters)
    rows = JobSearchRow.objects.filter(**lookups)
    # Names and keys have an index each, so a search takes two queries.
    sources = (
        [rows.filter(name__startswith=prefix), rows.filter(key__startswith=prefix)] if prefix else [rows]
    )
    jobs = Job.objects.filter(status=status) if status else Job.objects.all()

    def matches_in(blocks: range) -> list[QuerySet[JobSearchRow]]:
        found = [source.filter(block__in=blocks) for source in sources]
        if not status:
            return found
        # Only inactive jobs are in the index by status.
        inactive = Job.objects.alias(block=Block("id")).filter(INACTIVE, block__in=blocks, pk=OuterRef("pk"))
        has_status = (
            ~Exists(inactive) if status == JobStatus.ACTIVE else Exists(inactive.filter(status=status))
        )
        return [source.filter(has_status) for source in found]

    def find(page: PageRequest) -> list[int]:
        if key:
            keyed = jobs.filter(key=key, key__gt="")  # `key__gt` repeats the condition of the index on keys.
            return page.merge(*(page.ids_by_sorting(source.filter(pk__in=keyed)) for source in sources))
        if status in (None, "", JobStatus.ACTIVE) and not (lookups or prefix):
            return page.ids_in_order(jobs)
        return page.ids_by_blocks(JobSearchRow.objects.all(), matches_in)

    return find


def _lookups(user: Any, filters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the lookups on JobSearchRow for the team, the queue and the kinds of target and schedule."""
    lookups: dict[str, Any] = {}
    if team := filters.get("team"):  # Another user's team gives no id, and Django then runs no query.
        lookups["team_id__in"] = list(teams_of(user).filter(name=team).values_list("pk", flat=True))
    elif (team_ids := team_ids_of(user)) is not None:
        lookups["team_id__in"] = team_ids
    if queue := filters.get("queue"):
        lookups["queue"] = queue
    kind, schedule = filters.get("target"), filters.get("schedule")
    if kind or schedule:  # Their index needs a condition on both.
        lookups["kind__in"] = [kind] if kind else Kind.values
        lookups["schedule__in"] = [schedule] if schedule else ScheduleKind.values
    return lookups
