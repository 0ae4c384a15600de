"""The edges between jobs."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from graphlib import CycleError, TopologicalSorter

from django.contrib.auth.models import Group
from django.db.models import Q

from jobs.models import Dependency, Job
from runs import queue
from runs.db import bulk
from runs.db.transactions import lock
from runs.errors import Invalid


def lock_graphs(team_ids: Iterable[int]) -> None:
    """Before any job's lock. Two edits that each add half of a cycle must not both pass the check."""
    lock(Group.objects.filter(pk__in=set(team_ids)).values_list("pk"))


def resolve_upstream_ids(team_id: int, references: Collection[int | str] | None) -> list[int] | None:
    """The ids of the jobs given by id or key. Only the same team's can be named."""
    if not references:
        return None
    ids = [reference for reference in references if isinstance(reference, int)]
    keys = [reference for reference in references if isinstance(reference, str)]
    named = Job.objects.filter(Q(pk__in=ids) | Q(key__in=keys, key__gt=""), team_id=team_id)
    found = dict(named.values_list("pk", "key"))
    if missing := [*(set(ids) - found.keys()), *(set(keys) - set(found.values()))]:
        raise Invalid({"depends_on": [f"This team has no job {name!r}." for name in missing[:20]]})
    return sorted(found)


def set_upstreams(job: Job, upstream_ids: Collection[int], now: datetime) -> set[int]:
    """Make these the job's upstream jobs, and return the new ones. Edges that it has keep their progress."""
    edges = Dependency.objects.filter(downstream_id=job.pk)
    edges.exclude(upstream_id__in=upstream_ids).delete()
    added = set(upstream_ids) - set(edges.values_list("upstream_id", flat=True))
    # Under its lock no run of an upstream job is made, so none can miss being watched.
    upstreams = dict(lock(Job.objects.filter(pk__in=added).values_list("pk", "watched")))
    if gone := added - upstreams.keys():
        raise Invalid({"depends_on": f"Job {min(gone)} has just been deleted."})
    for upstream_id in (pk for pk, watched in upstreams.items() if not watched):
        Job.objects.filter(pk=upstream_id).update(watched=True)
        queue.mark_watched(upstream_id)
    Dependency.objects.bulk_create(
        Dependency(upstream_id=pk, downstream_id=job.pk, created_at=now) for pk in added
    )
    return added


def refuse_cycle(job: Job, upstream_ids: set[int]) -> None:
    came_from: dict[int, int] = {}
    reached = {job.pk}
    while reached and not reached & upstream_ids:
        edges = Dependency.objects.filter(bulk.IdIn("upstream_id", reached))
        step = {
            down: up
            for up, down in edges.values_list("upstream_id", "downstream_id")
            if down not in came_from
        }
        came_from |= step
        reached = set(step)
    if reached:
        path = [min(reached & upstream_ids)]
        while path[-1] != job.pk:
            path.append(came_from[path[-1]])
        names = dict(Job.objects.filter(pk__in=path[:20]).values_list("pk", "name"))
        cycle = " after ".join([job.name, *(names[pk] for pk in path[:20])])
        raise Invalid({"depends_on": f"That would make a cycle: {cycle}."})


def find_cycle(upstream_ids: Mapping[int, Collection[int]]) -> list[int]:
    """Return a cycle that these jobs would be in with these upstream jobs, each before its upstream."""
    graph = {pk: list(some) for pk, some in upstream_ids.items()}
    reached = set(graph)
    while reached := {up for pk in reached for up in graph[pk]} - graph.keys():
        graph |= {pk: [] for pk in reached}
        edges = Dependency.objects.filter(bulk.IdIn("downstream_id", reached))
        for down, up in edges.values_list("downstream_id", "upstream_id"):
            graph[down].append(up)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []
