"""Adds and removes the dependencies between jobs, and checks them for cycles."""

from collections.abc import Collection, Iterable, Mapping, Set
from datetime import datetime
from graphlib import CycleError, TopologicalSorter

from django.contrib.auth.models import Group
from django.db.models import Q

from jobs.models import Dependency, Job
from runs import queue
from runs.db import bulk
from runs.db.transactions import lock
from runs.errors import Invalid, Refused


def lock_graphs(team_ids: Iterable[int]) -> None:
    """Lock the teams, before any job, or two edits that each add half of a cycle could both pass."""
    lock(Group.objects.filter(pk__in=set(team_ids)).values_list("pk"))


def resolve_upstream_ids(team_id: int, references: Collection[int | str] | None) -> list[int] | None:
    """Return the sorted ids of the team's jobs with these ids or keys."""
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
    add_edges({job.pk: added}, now, Invalid)
    return added


def add_edges(
    upstream_ids: Mapping[int, Collection[int]],
    now: datetime,
    error: type[Refused],
    new: Set[int] = frozenset(),
) -> None:
    """Make each job depend on its upstream jobs. The `new` jobs have no runs yet.

    Raises `error` if an upstream job has been deleted.
    """
    if not (wanted := {pk for some in upstream_ids.values() for pk in some}):
        return
    # No run of an upstream job is created while it is locked, so none can miss being watched.
    watched = dict(lock(Job.objects.filter(bulk.IdIn("id", wanted)).values_list("pk", "watched")))
    if gone := wanted - watched.keys():
        raise error({"depends_on": f"Job {min(gone)} has just been deleted."})
    unwatched = [pk for pk in watched if not watched[pk]]
    bulk.update(Job, [{"id": pk, "watched": True} for pk in unwatched])
    for pk in unwatched:
        if pk not in new:
            queue.mark_has_dependents(pk)
    edges = ((up, down) for down, some in upstream_ids.items() for up in some)
    bulk.insert(
        Dependency, [{"upstream_id": up, "downstream_id": down, "created_at": now} for up, down in edges]
    )


def refuse_cycle(job: Job, upstream_ids: set[int]) -> None:
    """Raise Invalid, naming the jobs, if one of these upstream jobs is also downstream of the job."""
    came_from: dict[int, int] = {}
    reached = {job.pk}
    while reached and not reached & upstream_ids:
        edges = Dependency.objects.filter(bulk.IdIn("upstream_id", reached))
        pairs = edges.values_list("upstream_id", "downstream_id")
        step = {down: up for up, down in pairs if down not in came_from}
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
    """Return a cycle that these planned dependencies would make, with each job before its upstream."""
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
