"""Which runs a list shows, for the API and the console."""

from collections.abc import Mapping
from typing import Any

from runs import bulk
from runs.access import visible
from runs.models import Run
from runs.models.blocks import Block
from runs.models.run import FINISHED, LEASED, UNFINISHED
from runs.paging import Finder, Span
from runs.states import Status

_LOOKUPS = {
    "job": "job_id",
    "status": "status",
    "trigger": "trigger",
    "queue": "queue",
    "since": "scheduled_for__gte",
    "until": "scheduled_for__lte",
}


def finder(user: Any, filters: Mapping[str, Any]) -> Finder:
    wanted = {lookup: filters[name] for name, lookup in _LOOKUPS.items() if filters.get(name)}
    runs, status = visible(Run.objects.filter(**wanted), user), wanted.get("status")

    def find(span: Span) -> list[int]:
        if "job_id" in wanted or not runs.query.has_filters():
            return list(span.walk(runs).values_list("pk", flat=True))
        if status in (Status.WAITING, Status.RUNNING):
            return span.gather(runs.filter(LEASED if status == Status.RUNNING else UNFINISHED))
        # These come first, so that a run that finishes meanwhile is seen twice and not never.
        unfinished = [] if status else span.gather(runs.filter(UNFINISHED))
        finished = runs.filter(FINISHED).alias(block=Block("id"))
        if not user.is_superuser and "queue" not in wanted:  # A team's runs are indexed under each queue.
            queues = bulk.groups(Run, "finished_at IS NOT NULL", ["queue"])
            finished = finished.filter(queue__in=[queue for (queue,) in queues])
        found = span.search(Run.objects.all(), lambda blocks: [finished.filter(block__in=blocks)])
        return span.merge(unfinished, found)

    return find
