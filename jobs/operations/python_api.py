"""Jobs by key, for an application's own code. `jobs` exports what is public here.

Each function joins the caller's transaction, if there is one, and works inside a savepoint: a refusal
stores nothing and leaves that transaction usable.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, TypedDict, Unpack

from jobs import definitions, operations
from jobs.models import Job, JobStatus
from jobs.operations.locks import atomic, lock_jobs
from runs.access.callers import DEFAULT_TEAM, Caller
from runs.backend.task_targets import target_for_task, task_defaults
from runs.db import clock
from runs.db.transactions import lock
from runs.errors import Conflict, Invalid
from runs.models import Run
from runs.models.run import UNFINISHED
from runs.models.states import Trigger
from runs.targets import task_catalog

ACTOR = "application"  # in the audit trail


class Task(Protocol):
    """What `@task` makes, in either framework."""

    @property
    def queue_name(self) -> str: ...
    @property
    def priority(self) -> int: ...
    @property
    def run_after(self) -> datetime | None: ...


class Options(TypedDict, total=False):
    """A job's other fields, as the REST API has them."""

    name: str
    timezone: str
    starts_at: datetime | None
    ends_at: datetime | None
    queue: str
    priority: int
    timeout_seconds: float | None
    stop_grace_seconds: float
    max_attempts: int
    backoff_seconds: float
    backoff_max_seconds: float
    misfire: Literal["run_all", "run_latest", "skip"]
    misfire_grace_seconds: int
    overlap: Literal["allow", "skip", "queue", "replace"]
    jitter_seconds: int
    alerts: dict[str, list[str]] | None


@dataclass(frozen=True, slots=True)
class Scheduled:
    """The job as `schedule` left it."""

    id: int
    created: bool
    next_run_at: datetime | None


def schedule(
    key: str,
    task: Task,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    at: datetime | None = None,
    after: timedelta | None = None,
    every: timedelta | None = None,
    cron: str | None = None,
    team: str = DEFAULT_TEAM,
    **options: Unpack[Options],
) -> Scheduled:
    """Create the job of this key, or redefine it. Give one of `at`, `after`, `every` and `cron`.

    The job takes the task's queue, priority and backend options, unless `options` has others.
    """
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"schedule() got an unexpected keyword argument {min(unknown)!r}")
    try:
        target = target_for_task(task, args, {} if kwargs is None else kwargs)
    except task_catalog.NotATask as refusal:
        raise Invalid({"task": str(refusal)}) from None
    if task.run_after:
        raise Invalid({"task": "Leave out run_after, and give its time as `at`."})
    for name in ("starts_at", "ends_at"):
        _require_aware(name, options.get(name))
    caller = _caller(key, team)
    with _timing(caller.now, at=at, after=after, every=every, cron=cron) as timing:
        data = {**task_defaults(task), **options, **timing, "target": target}
        job, created = operations.put(caller, key, data, team)
    return Scheduled(job.pk, created, job.next_run_at)


def move(
    key: str, *, at: datetime | None = None, after: timedelta | None = None, team: str = DEFAULT_TEAM
) -> bool:
    """Give a one-time job another time. False if there is none, or it was cancelled, or it has begun."""
    caller = _caller(key, team)
    with _timing(caller.now, at=at, after=after) as timing, atomic():
        for job in lock_jobs(caller, Job.objects.filter(team=caller.team(team), key=key, key__gt="")):
            if not job.run_at:
                raise Conflict({"key": "Only a one-time job can be moved. Schedule this one again."})
            if _is_ahead(job, job.run_at):
                operations.edit(caller, job.pk, timing)
                return True
    return False


def cancel(key: str, *, team: str = DEFAULT_TEAM) -> bool:
    """End the job's schedule and its waiting runs. False if it had no fire time or unfinished run left."""
    return operations.cancel_by_key(_caller(key, team), key, team)


def _caller(key: object, team: object) -> Caller:
    """A key that no job can have is a mistake, and not one more job that is not there."""
    if not (isinstance(key, str) and definitions.KEY_PATTERN.match(key)):
        raise Invalid({"key": definitions.KEY_RULE})
    if not isinstance(team, str):
        raise Invalid({"team": "Give the name of a group."})
    return Caller(ACTOR, clock.now())


def _is_ahead(job: Job, run_at: datetime) -> bool:
    if job.status != JobStatus.COMPLETED:
        return job.status != JobStatus.CANCELLED
    # Locked, or a worker could begin it between this look and the move, and it would run twice.
    unbegun = Run.objects.filter(UNFINISHED, job_id=job.pk, trigger=Trigger.SCHEDULE, attempt=0)
    return bool(lock(unbegun.filter(scheduled_for=run_at).values_list("pk")))


@contextmanager
def _timing(now: datetime, **ways: Any) -> Iterator[dict[str, Any]]:
    """The one way that was given, as a job's field. Refusals of that field get the caller's name for it."""
    given = [(name, value) for name, value in ways.items() if value is not None]
    if len(given) != 1:
        raise Invalid({"detail": f"Give exactly one of {', '.join(ways)}."})
    ((name, value),) = given
    field, value = _as_field(name, value, now)
    try:
        yield {field: value}
    except Invalid as error:
        raise Invalid(
            {name if about == field else about: why for about, why in error.errors.items()}
        ) from None


def _as_field(name: str, value: Any, now: datetime) -> tuple[str, Any]:
    if name == "cron":
        return name, value
    if name == "at":
        _require_aware(name, value)
        return "run_at", value
    if not isinstance(value, timedelta):
        raise Invalid({name: "Give a timedelta."})
    if abs(value.total_seconds()) > definitions.MAX_INTERVAL_SECONDS:
        raise Invalid({name: "Give at most 100 years."})
    if name == "after":
        return "run_at", now + value
    if value.microseconds:
        raise Invalid({name: "Give a whole number of seconds."})
    return "every_seconds", int(value.total_seconds())


def _require_aware(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, datetime) and value.utcoffset() is not None):
        raise Invalid({name: "Give an aware datetime."})
