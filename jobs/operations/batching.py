"""Changes to any number of jobs in one transaction, at a few queries for each thousand."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from jobs import audit, definitions, schedules
from jobs.definitions import Definition
from jobs.models import Action, Backlog, Dependency, Job, JobStatus
from jobs.operations import lifecycle, linking
from jobs.operations.defining import insert_jobs
from jobs.operations.locking import lock_jobs
from jobs.operations.revising import Revisions, new_job
from jobs.roles import CHANGE_JOB
from runs import bulk, queue
from runs.access import Caller
from runs.clock import rfc3339
from runs.errors import Conflict
from runs.models import Incident, Run
from runs.models.run import UNFINISHED
from runs.transactions import lock


class Start(NamedTuple):
    """The state in which a job is made."""

    status: str = JobStatus.ACTIVE
    pause_reason: str = ""
    paused_until: datetime | None = None


class Batch:
    """Use it inside `locking.atomic`, and roll that back if anything was refused.

    The order is: `hold`, `add` and `insert`, `revise` and `save`, `link`, `cancel`, `cycle`.
    """

    def __init__(self, caller: Caller, reason: str, linked_team_ids: Iterable[int]) -> None:
        caller.require(CHANGE_JOB, "change jobs")
        self.caller, self.reason, self.now = caller, reason, caller.now
        linking.lock_graphs(linked_team_ids)
        self.jobs: dict[int, Job] = {}
        self._rows: list[dict[str, Any]] = []
        self._inserted: set[int] = set()
        self._linked: set[int] = set()

    def hold(self, seen: Collection[Job]) -> bool:
        """Lock these jobs. Returns whether each is still as the caller saw it."""
        locked = lock_jobs(self.caller, Job.objects.filter(bulk.Among("id", [job.pk for job in seen])))
        self.jobs = {job.pk: job for job in locked}
        self._revisions = Revisions(self.caller, locked)
        states = {job.pk: _state(job) for job in locked}
        return all(states.get(job.pk) == _state(job) for job in seen)

    def add(self, team_id: int, definition: Definition, start: Start) -> None:
        """A job that does not start active may have no fire time left. None of its past ones fires."""
        active = start.status == JobStatus.ACTIVE
        caller = self.caller if active else replace(self.caller, now=schedules.EARLIEST)
        with definitions.schedule_errors():
            row = new_job(caller, team_id, definition)
        if not active:
            row |= {"status": start.status, "next_run_at": None, "created_at": self.now, "armed_at": self.now}
        if start.status == JobStatus.PAUSED:
            row |= {"paused_at": self.now, "paused_until": start.paused_until}
            row["pause_reason"] = start.pause_reason
        elif not active and row["run_at"]:
            row["clear_from"] = self.now  # it has no run that would lead retention to it
            if row["run_at"] <= self.now:
                row["pruned_until"] = row["run_at"]  # so that no later edit fires it
        self._rows.append(row)

    def insert(self) -> list[int]:
        """The ids of the jobs added since the last call."""
        rows, self._rows = self._rows, []
        ids = insert_jobs(self.caller, rows, self.reason)
        self._inserted.update(ids)
        events = []
        for pk, row in zip(ids, rows, strict=True):
            if row["status"] == JobStatus.PAUSED:
                until = row["paused_until"] and rfc3339(row["paused_until"])
                facts = {"until": until, "cancelled_runs": 0}
                events.append(audit.entry(self.caller, pk, Action.PAUSED, row["pause_reason"], **facts))
            elif row["status"] == JobStatus.CANCELLED:
                events.append(audit.entry(self.caller, pk, Action.CANCELLED, self.reason))
        audit.record_all(events)
        return ids

    def revise(self, job_id: int, definition: Definition) -> None:
        with definitions.schedule_errors():
            self._revisions.revise(self.jobs[job_id], definition)

    def save(self) -> None:
        """Store the revisions made since the last call."""
        revisions = self._revisions
        for event in revisions.events:
            event["reason"] = self.reason
        revisions.save()
        self._linked.update(revisions.linked)
        revisions.rows, revisions.events, revisions.linked = [], [], {}

    def link(self, upstream_ids: Mapping[int, Collection[int]]) -> None:
        """Give new jobs their upstream jobs, as `linking.link` does for one."""
        wanted = {pk for some in upstream_ids.values() for pk in some}
        watched = dict(lock(Job.objects.filter(bulk.Among("id", wanted)).values_list("pk", "watched")))
        if gone := wanted - watched.keys():
            raise Conflict({"depends_on": f"Job {min(gone)} has just been deleted."})
        unwatched = {pk for pk in wanted if not watched[pk]}
        bulk.update(Job, [{"id": pk, "watched": True} for pk in unwatched])
        for pk in unwatched - self._inserted:
            queue.watch(pk)
        edges = ((up, down) for down, some in upstream_ids.items() for up in some)
        rows = [{"upstream_id": up, "downstream_id": down, "created_at": self.now} for up, down in edges]
        bulk.insert(Dependency, rows)
        self._linked.update(upstream_ids)

    def cancel(self, job_ids: Collection[int]) -> None:
        """Those with nothing due and nothing open need only their row changed."""
        among = bulk.Among("job_id", job_ids)
        open_rows = (Run.objects.filter(UNFINISHED), Backlog.objects.all(), Incident.objects.all())
        busy = {pk for rows in open_rows for pk in rows.filter(among).values_list("job_id", flat=True)}
        idle: list[dict[str, Any]] = []
        for job in (self.jobs[pk] for pk in job_ids):
            if job.pk in busy or (job.next_run_at and job.next_run_at <= self.now):
                lifecycle.cancel(self.caller, job.pk)
            else:
                idle.append({"id": job.pk, "clear_from": job.run_at and self.now, **_CANCELLED})
        bulk.update(Job, idle)
        audit.record_all([audit.entry(self.caller, row["id"], Action.CANCELLED, self.reason) for row in idle])

    def cycle(self) -> list[int]:
        """The jobs of a cycle that the new edges close, each before the one that it depends on."""
        graph: dict[int, list[int]] = {}
        reached = self._linked
        while reached:
            graph |= {pk: [] for pk in reached}
            edges = Dependency.objects.filter(bulk.Among("downstream_id", reached))
            for down, up in edges.values_list("downstream_id", "upstream_id"):
                graph[down].append(up)
            reached = {up for pk in reached for up in graph[pk]} - graph.keys()
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            return list(reversed(error.args[1]))
        return []


_CANCELLED = {
    "status": JobStatus.CANCELLED.value,
    "pause_reason": "",
    **dict.fromkeys(("next_run_at", "paused_at", "paused_until")),
}


def _state(job: Job) -> tuple[object, ...]:
    return job.version, job.status, job.pause_reason
