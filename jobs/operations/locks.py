"""How every operation gets hold of its jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from django import db
from django.db.models import QuerySet

from jobs.definitions import schedule_errors
from jobs.models import Job
from jobs.operations.status import end_pause_if_over, unfire
from runs.access.callers import Caller, visible_to
from runs.db import bulk, transactions

_P = ParamSpec("_P")
_T = TypeVar("_T")

# A unique violation or a deadlock, in PostgreSQL's codes and in SQLite's.
_LOST_RACE = ("23505", "40P01", "SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY")


@contextmanager
def atomic() -> Iterator[None]:
    with transactions.bounded_atomic(idle_timeout_seconds=30), schedule_errors():
        yield


def lock_jobs(caller: Caller, jobs: QuerySet[Job]) -> list[Job]:
    locked: list[Job] = transactions.lock(visible_to(jobs, caller.user))
    rewound = ("id", "status", "next_run_at", "last_scheduled_at")
    bulk.update(Job, [{name: getattr(job, name) for name in rewound} for job in unfire(locked, caller.now)])
    for job in locked:
        if end_pause_if_over(job, caller.now):
            job.save()
    return locked


def lock_for_change(caller: Caller, job_id: int) -> Job:
    for job in lock_jobs(caller, Job.objects.filter(pk=job_id)):
        return job
    raise Job.DoesNotExist(f"There is no job {job_id}.")


def retry_on_race(operation: Callable[_P, _T]) -> Callable[_P, _T]:
    """A key that is not there yet cannot be locked. The loser of a race for it starts over, and finds it."""

    @wraps(operation)
    def retrying(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        for _ in range(4):
            try:
                return operation(*args, **kwargs)
            except db.Error as error:
                cause = error.__cause__
                if getattr(cause, "sqlstate", getattr(cause, "sqlite_errorname", None)) not in _LOST_RACE:
                    raise
        return operation(*args, **kwargs)

    return retrying
