"""What a new definition does to a job, to its schedule and to the runs that it has."""

from datetime import datetime, timedelta
from typing import Any

from jobs import arming, audit, roles, team_tasks
from jobs.definitions import KINDS, Definition, columns, definition_of, differences
from jobs.models import Action, Entry, Job, JobStatus
from jobs.models.entry import entry_row
from jobs.operations import linking
from jobs.roles import ADD_JOB, CHANGE_JOB
from jobs.schedules import ScheduleError, misfire
from jobs.timetable import Timetable, schedule_of, terms_of
from runs import bulk, catalog, queue
from runs.access import Caller
from runs.conf import conf
from runs.errors import Conflict, Forbidden, Invalid
from runs.models import Run
from runs.models.run import UNFINISHED
from runs.states import Kind, Reason

_TIMING = {*KINDS, "timezone", "starts_at", "ends_at"}
# `watched` belongs to linking, which may set it on a job that is in hand here.
_WRITTEN = [field.attname for field in Job._meta.concrete_fields if field.name != "watched"]


def new_job(caller: Caller, team_id: int, definition: Definition) -> dict[str, Any]:
    """The row of a job that is yet to be inserted."""
    caller.require(ADD_JOB, "create a job")
    _check_target(caller, team_id, definition["target"])
    job = Job(team_id=team_id, created_at=caller.now, **columns(definition))
    if job.run_at:
        _check_run_at(job, job.run_at, caller.now)
        arming.point_at(job, job.run_at)
    else:
        arming.arm(job, caller.now, after=caller.now)
    if job.status == JobStatus.COMPLETED:
        raise Invalid({"ends_at": "The job would never fire: none of its fire times is ahead."})
    return {name: getattr(job, name) for name in _WRITTEN if name != "id"}


class Revisions:
    """Edits to locked jobs. One with nothing due and no unfinished run costs no query of its own."""

    def __init__(self, caller: Caller, jobs: list[Job]) -> None:
        self.caller, self.now = caller, caller.now
        self.jobs = {job.pk: job for job in jobs}
        self.linked: dict[int, tuple[Job, set[int]]] = {}  # each job with its new upstream jobs
        self.rows: list[dict[str, Any]] = []
        self.events: list[dict[str, Any]] = []
        runs = Run.objects.filter(UNFINISHED, bulk.Among("job_id", [job.pk for job in jobs]))
        self.busy = set(runs.values_list("job_id", flat=True).distinct()) if jobs else set()

    def revise(self, job: Job, definition: Definition) -> None:
        """Give the job this definition, and re-arm it if it is cancelled. If neither is news, do nothing."""
        self.caller.require(CHANGE_JOB, "change a job")
        if definition["version"] not in (None, job.version):
            message = f"Someone else has changed this job: it is at version {job.version}. Read it again."
            raise Conflict({"version": message}, current_version=job.version)
        definition = definition | {"depends_on": linking.resolve(job.team_id, definition["depends_on"])}
        changes = differences(stored := definition_of(job), definition)
        cancelled = job.status == JobStatus.CANCELLED
        if not changes and not cancelled:
            return
        # Another queue is other machines to run its code on, and to re-arm a job is to create it again.
        if "target" in changes or "queue" in changes or cancelled:
            field = "queue" if "queue" in changes and "target" not in changes else "target"
            _require_right_to(self.caller, job.team_id, stored["target"], field)
        if "target" in changes:
            _check_target(self.caller, job.team_id, definition["target"])
        if "depends_on" in changes:
            self.link(job, definition["depends_on"] or [])
        moved = "run_at" in changes if definition["run_at"] else bool(_TIMING & changes.keys())
        status, terms = job.status, terms_of(job)
        self._reschedule(job, definition, restart=moved or cancelled)
        if terms_of(job) != terms and (job.pk in self.busy or "overlap" in changes):
            queue.amend(job.pk, terms, terms_of(job), self.now)
        if job.pk in self.busy and "misfire" in changes:
            queue.change_staleness(job.pk, lambda due_at: self._stale_at(job, due_at), self.now)
        if job.pk in self.busy:
            queue.supersede_at(job.pk, job.next_run_at, self.now)
        if cancelled:
            changes["status"] = {"before": status, "after": job.status}
        job.version += 1
        self.rows.append({name: getattr(job, name) for name in _WRITTEN})
        self.events.append(audit.entry(self.caller, job.pk, Action.EDITED, "", **changes))

    def _stale_at(self, job: Job, due_at: datetime) -> datetime | None:
        offset = Timetable(job).offset
        following = None if job.dependent else schedule_of(job).next_after(due_at - offset)
        return misfire.stale_at(job.misfire, due_at, following and following + offset)

    def link(self, job: Job, upstream_ids: list[int]) -> None:
        added = linking.link(job, upstream_ids, self.now)
        self.linked[job.pk] = job, added
        for pk in added & self.jobs.keys():
            self.jobs[pk].watched = True  # or a later edit of it here would leave its runs unwatched

    def refuse_cycle(self, job_id: int) -> None:
        """Ask once all edges are in place: a list that turns a dependency round has a cycle on the way."""
        job, added = self.linked.get(job_id, (None, None))
        if job and added:
            linking.refuse_cycle(job, added)

    def save(self) -> None:
        bulk.update(Job, self.rows)
        bulk.update(Entry, [entry_row(row["id"], row) for row in self.rows])
        audit.record_all(self.events)

    def _reschedule(self, job: Job, definition: Definition, *, restart: bool) -> None:
        paused = job.status == JobStatus.PAUSED
        if restart:
            self._leave_old_schedule(job)
        pending = Timetable(job).pending
        for name, value in columns(definition).items():
            setattr(job, name, value)
        if job.run_at:
            _check_run_at(job, job.run_at, self.now if restart else None)
        elif not job.dependent:
            schedule_of(job)
        if restart and not paused:
            arming.arm(job, self.now, after=self.now)
        elif pending:
            arming.point_at(job, pending)  # its jitter may be new

    def _leave_old_schedule(self, job: Job) -> None:
        if job.run_at and job.pk in self.busy:
            not_begun = Run.objects.filter(idempotency_key=Timetable(job).key(job.run_at), attempt=0)
            queue.cancel(not_begun, Reason.RESCHEDULED, self.now)
        elif not job.run_at:
            try:
                if arming.flush(job, self.now, through=self.now):
                    self.busy.add(job.pk)
            except ScheduleError:
                pass  # this edit is what mends it


def _check_target(caller: Caller, team_id: int, target: dict[str, Any]) -> None:
    _require_right_to(caller, team_id, target, "target")
    if target["type"] == Kind.PYTHON and (problem := catalog.problem(target["task"])):
        raise Invalid({"target": {"task": [problem]}})


def _require_right_to(caller: Caller, team_id: int, target: dict[str, Any], field: str) -> None:
    if target["type"] == Kind.COMMAND:
        caller.require(roles.USE_COMMAND, "set up or change a job that runs a command", field)
    elif target["type"] == Kind.PYTHON and not (
        caller.may(roles.USE_PYTHON) or team_tasks.is_open(caller.team_names[team_id], target["task"])
    ):
        raise Forbidden(
            {
                field: f"You need the permission {roles.USE_PYTHON} to set up or change a job that runs "
                f"{target['task']}, unless TICKBOOK_TEAM_TASKS opens that task to the job's team."
            }
        )


def _check_run_at(job: Job, run_at: datetime, armed_at: datetime | None) -> None:
    if schedule_of(job).stretch(run_at, run_at) is None:
        raise Invalid({"run_at": "The job would never fire: this lies outside starts_at and ends_at."})
    # Only its run shows that a time has fired, and retention removes that.
    if armed_at and run_at < armed_at - timedelta(days=conf.retention_days):
        raise Invalid({"run_at": f"Give a time in the last {conf.retention_days:g} days, or later."})
