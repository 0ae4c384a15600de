"""Changes to any number of jobs in one transaction, at a few queries for each thousand."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from jobs import definitions, schedules
from jobs.definitions import Definition
from jobs.models import AuditAction, CatchUpRange, Dependency, Job, JobStatus
from jobs.operations import audit, dependencies, lifecycle
from jobs.operations.create_edit import insert_jobs
from jobs.operations.locks import lock_jobs
from jobs.operations.revisions import Revision, RevisionWriter, new_job_row
from jobs.people.roles import CHANGE_JOB
from runs import queue
from runs.access.callers import Caller
from runs.db import bulk
from runs.db.transactions import lock
from runs.errors import Conflict
from runs.formats.timestamps import rfc3339
from runs.models import Incident, PausedJob, Run
from runs.models.run import UNFINISHED

# The columns that can change without an edit, and `version`, which stands for all the others.
_PROGRESS = tuple(
    field.attname
    for field in Job._meta.concrete_fields
    if field.name not in (*definitions.FIELDS, "kind", "target_json", "alerts_json", "created_at")
)
_progress = attrgetter(*_PROGRESS)


class InitialStatus(NamedTuple):
    """The state in which a job is made."""

    status: str = JobStatus.ACTIVE
    pause_reason: str = ""
    paused_until: datetime | None = None


def initial_row(caller: Caller, team_id: int, definition: Definition, start: InitialStatus) -> dict[str, Any]:
    """Check a new job and return its row for `JobBatch.insert`. Writes nothing.

    A job that does not start active may have no fire time left. None of its past ones fires.
    """
    active, now = start.status == JobStatus.ACTIVE, caller.now
    row = new_job_row(caller if active else replace(caller, now=schedules.EARLIEST), team_id, definition)
    if not active:
        row |= {"status": start.status, "next_run_at": None, "created_at": now, "armed_at": now}
    if start.status == JobStatus.PAUSED:
        row |= {"paused_at": now, "paused_until": start.paused_until, "pause_reason": start.pause_reason}
    elif not active and row["run_at"]:
        row["clear_from"] = now  # it has no run that would lead retention to it
        if row["run_at"] <= now:
            row["pruned_until"] = row["run_at"]  # so that no later edit fires it
    return row


class JobBatch:
    """Stores changes that were worked out beforehand. Use it inside `locking.atomic`.

    The order is: `hold`, `insert`, `revise` and `save`, `link`, `cancel`. Roll back if anything is refused.
    """

    def __init__(self, caller: Caller, reason: str, linked_team_ids: Iterable[int]) -> None:
        caller.require(CHANGE_JOB, "change jobs")
        self.caller, self.reason, self.now = caller, reason, caller.now
        dependencies.lock_graphs(linked_team_ids)
        self.jobs: dict[int, Job] = {}
        self._reread: set[int] = set()
        self._inserted: set[int] = set()

    def hold(self, seen: Collection[Job]) -> bool:
        """Lock these jobs. Returns whether none has been edited, paused or ended since it was read."""
        self.jobs = {job.pk: job for job in seen}
        current = set(lock(Job.objects.filter(bulk.IdIn("id", self.jobs)).values_list(*_PROGRESS)))
        # Reading a whole job is slow, so only those are read that have moved on or are about to.
        self._reread = {job.pk for job in seen if _progress(job) not in current or self._is_turning(job)}
        locked = lock_jobs(self.caller, Job.objects.filter(bulk.IdIn("id", self._reread)))
        if {_state(job) for job in locked} != {_state(self.jobs[pk]) for pk in self._reread}:
            return False
        self.jobs |= {job.pk: job for job in locked}
        self._revisions = RevisionWriter(self.caller, list(self.jobs.values()))
        return True

    def _is_turning(self, job: Job) -> bool:
        """Tell whether the job is due, its pause is over, or it was fired ahead of time."""
        over = any(time and time <= self.now for time in (job.next_run_at, job.paused_until))
        return over or (job.last_scheduled_at or self.now) > self.now

    def insert(self, rows: list[dict[str, Any]]) -> list[int]:
        """Insert rows made by `initial_row`, and return their ids."""
        ids = insert_jobs(self.caller, rows, self.reason)
        self._inserted.update(ids)
        events = []
        for pk, row in zip(ids, rows, strict=True):
            if row["status"] == JobStatus.PAUSED:
                until = row["paused_until"] and rfc3339(row["paused_until"])
                facts = {"until": until, "cancelled_runs": 0}
                events.append(
                    audit.event_row(self.caller, pk, AuditAction.PAUSED, row["pause_reason"], **facts)
                )
            elif row["status"] == JobStatus.CANCELLED:
                events.append(audit.event_row(self.caller, pk, AuditAction.CANCELLED, self.reason))
        audit.record_all(events)
        return ids

    def revise(self, job_id: int, definition: Definition, planned: Revision) -> None:
        """Apply the planned revision, or work it out again if time or other jobs' ids bear on it."""
        outdated = job_id in self._reread or self._is_turning(planned.job)
        with definitions.schedule_errors():
            if outdated or "depends_on" in planned.changes:
                self._revisions.revise(self.jobs[job_id], definition)
            else:
                self._revisions.apply(self.jobs[job_id], planned)

    def save(self) -> None:
        """Store the revisions made since the last call."""
        revisions = self._revisions
        for event in revisions.events:
            event["reason"] = self.reason
        revisions.save()
        revisions.rows, revisions.events, revisions.linked = [], [], {}

    def link(self, upstream_ids: Mapping[int, Collection[int]]) -> None:
        """Give new jobs their upstream jobs, as `dependencies.link` does for one."""
        wanted = {pk for some in upstream_ids.values() for pk in some}
        watched = dict(lock(Job.objects.filter(bulk.IdIn("id", wanted)).values_list("pk", "watched")))
        if gone := wanted - watched.keys():
            raise Conflict({"depends_on": f"Job {min(gone)} has just been deleted."})
        unwatched = {pk for pk in wanted if not watched[pk]}
        bulk.update(Job, [{"id": pk, "watched": True} for pk in unwatched])
        for pk in unwatched - self._inserted:
            queue.mark_watched(pk)
        edges = ((up, down) for down, some in upstream_ids.items() for up in some)
        rows = [{"upstream_id": up, "downstream_id": down, "created_at": self.now} for up, down in edges]
        bulk.insert(Dependency, rows)

    def cancel(self, job_ids: Collection[int]) -> None:
        """Those with nothing due and nothing open need only their row changed."""
        among = bulk.IdIn("job_id", job_ids)
        open_rows = (Run.objects.filter(UNFINISHED), CatchUpRange.objects.all(), Incident.objects.all())
        busy = {pk for rows in open_rows for pk in rows.filter(among).values_list("job_id", flat=True)}
        idle: list[dict[str, Any]] = []
        for job in (self.jobs[pk] for pk in job_ids):
            if job.pk in busy or (job.next_run_at and job.next_run_at <= self.now):
                lifecycle.cancel(self.caller, job.pk)
            else:
                idle.append({"id": job.pk, "clear_from": job.run_at and self.now, **_CANCELLED})
        bulk.update(Job, idle)
        bulk.delete(PausedJob, "job_id", job_ids)
        audit.record_all(
            [audit.event_row(self.caller, row["id"], AuditAction.CANCELLED, self.reason) for row in idle]
        )


_CANCELLED = {
    "status": JobStatus.CANCELLED.value,
    "pause_reason": "",
    **dict.fromkeys(("next_run_at", "paused_at", "paused_until")),
}


def _state(job: Job) -> tuple[object, ...]:
    return job.pk, job.version, job.status, job.pause_reason
