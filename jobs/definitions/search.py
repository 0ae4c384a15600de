"""Which jobs a list shows, for the API and the console."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from jobs.models import Job, JobSearchRow, JobStatus
from jobs.models.job import INACTIVE
from jobs.models.search_row import ScheduleKind
from runs.access.callers import teams_of, visible_to
from runs.db.paging import IdFinder, PageRequest
from runs.models.blocks import Block
from runs.models.states import Kind


def finder(user: Any, filters: Mapping[str, Any]) -> IdFinder:
    entries, status, key = _entries(user, filters), filters.get("status"), filters.get("key")
    sources = [entries]
    if start := (filters.get("search") or "").casefold():
        sources = [entries.filter(name__startswith=start), entries.filter(key__startswith=start)]
    jobs = Job.objects.filter(status=status) if status else Job.objects.all()

    def within(blocks: range) -> list[QuerySet[JobSearchRow]]:
        found = [source.filter(block__in=blocks) for source in sources]
        if not status:
            return found
        inactive = Job.objects.alias(block=Block("id")).filter(INACTIVE, block__in=blocks, pk=OuterRef("pk"))
        fits = ~Exists(inactive) if status == JobStatus.ACTIVE else Exists(inactive.filter(status=status))
        return [source.filter(fits) for source in found]

    def find(span: PageRequest) -> list[int]:
        if key:
            keyed = jobs.filter(key=key, key__gt="")  # the second is the condition of the keys' index
            return span.merge(*(span.ids_by_sorting(source.filter(pk__in=keyed)) for source in sources))
        if status in (None, "", JobStatus.ACTIVE) and not sources[0].query.has_filters():
            return span.ids_in_order(jobs)
        return span.ids_by_blocks(JobSearchRow.objects.all(), within)

    return find


def _entries(user: Any, filters: Mapping[str, Any]) -> QuerySet[JobSearchRow]:
    if team := filters.get("team"):  # One that is not the user's gives no id, and so costs no search.
        ids = teams_of(user).filter(name=team).values_list("pk", flat=True)
        entries = JobSearchRow.objects.filter(team_id__in=list(ids))
    else:
        entries = visible_to(JobSearchRow.objects.all(), user)
    if queue := filters.get("queue"):
        entries = entries.filter(queue=queue)
    kind, schedule = filters.get("target"), filters.get("schedule")
    if kind or schedule:  # Their index needs both.
        entries = entries.filter(
            kind__in=[kind] if kind else Kind.values,
            schedule__in=[schedule] if schedule else ScheduleKind.values,
        )
    return entries
