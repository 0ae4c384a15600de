"""Reading when upstream jobs fire. One that has no schedule takes its times from those that it depends on."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from jobs.models import Dependency, Job
from jobs.scheduler.pairing.cadence import Cadence, cadence_of, leading_cadence
from jobs.scheduler.timetable import TIMING, schedule_of
from jobs.schedules import ScheduleError
from runs.db import bulk


class Upstream(NamedTuple):
    cadence: Cadence | None
    run_at: datetime | None


def read_upstreams(job_ids: Collection[int]) -> dict[int, Upstream]:
    """Return the timing of these jobs and of all the jobs above them, by id."""
    rows: dict[int, Any] = {}
    above: dict[int, list[int]] = defaultdict(list)
    wanted = set(job_ids)
    while wanted:
        found = list(Job.objects.filter(bulk.IdIn("id", wanted)).values_list("id", *TIMING, named=True))
        rows |= {row.id: row for row in found}
        dependents = [row.id for row in found if not (row.cron or row.every_seconds or row.run_at)]
        if not dependents:
            break
        edges = Dependency.objects.filter(bulk.IdIn("downstream_id", dependents)).order_by("upstream_id")
        for downstream_id, upstream_id in edges.values_list("downstream_id", "upstream_id"):
            above[downstream_id].append(upstream_id)
        wanted = {pk for dependent in dependents for pk in above[dependent]} - rows.keys()

    upstreams: dict[int, Upstream] = {}
    for pk in TopologicalSorter({pk: above[pk] for pk in rows}).static_order():
        if above[pk]:
            cadences = dict.fromkeys(upstreams[parent].cadence for parent in above[pk])
            upstreams[pk] = Upstream(leading_cadence(list(filter(None, cadences))), None)
        else:
            upstreams[pk] = _scheduled(rows[pk]) if pk in rows else Upstream(None, None)
    return upstreams


def _scheduled(job: Any) -> Upstream:
    if job.run_at:
        return Upstream(None, job.run_at)
    try:
        return Upstream(cadence_of(schedule_of(job)), None)
    except ScheduleError:
        return Upstream(None, None)
