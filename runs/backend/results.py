"""A run and its attempts, told as the framework's TaskResult."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from runs.backend import AttemptFailed, RunCancelled, TickbookBackend
from runs.conf import conf
from runs.executors.python import error_text
from runs.models import Attempt, Run
from runs.models.states import Reason, Status, Trigger
from runs.protocol import Outcome
from runs.queue import idempotency_keys
from runs.targets import task_catalog, task_frameworks

_ID = re.compile(r"([1-9][0-9]{0,17})-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_STATUSES: dict[str, str] = {
    Status.WAITING: "READY",
    Status.RUNNING: "RUNNING",
    Status.SUCCEEDED: "SUCCESSFUL",
}
_STAND_INS: dict[str, type[Exception]] = {Outcome.TIMED_OUT: TimeoutError, Outcome.CANCELLED: RunCancelled}


def id_of(run_id: int, key: UUID | str) -> str:
    """The run's id leads people to it. Alone, it can be guessed, and is used again after a restore or, on
    SQLite, a rollback."""
    return f"{run_id}-{key}"


def find(backend: TickbookBackend, result_id: object) -> Any:
    """Only what was enqueued for the backend's team. The id may come from a request."""
    missing = backend.framework.TaskResultDoesNotExist
    enqueued = Run.objects.filter(trigger=Trigger.ENQUEUE, team__name=backend.chosen.team)
    parts = _ID.fullmatch(str(result_id))
    run = enqueued.filter(pk=int(parts[1]), idempotency_key=parts[2]).first() if parts else None
    if run is None or run.target is None:
        raise missing(result_id)
    try:
        task = task_catalog.load_task(run.target["task"], conf.task_modules)
    except (task_catalog.NotATask, ImportError) as error:
        raise missing(f"The task of run {run.pk} is gone. {error}") from error
    return describe(run, as_ordered(task, run, backend.alias), backend.alias)


def enqueued_at(key: UUID) -> datetime:
    """A run has no column for this, but its key begins with it."""
    return idempotency_keys.time_of(key)


def as_ordered(task: Any, run: Run, alias: str) -> Any:
    """The declared task, with what `using` had changed."""
    deferred = run.trigger == Trigger.ENQUEUE and run.scheduled_for != enqueued_at(run.idempotency_key)
    run_after = run.scheduled_for if deferred else None
    with suppress(_framework(task).InvalidTask):  # QUEUES has changed, or a job has a priority beyond 100
        return task.using(priority=run.priority, queue_name=run.queue, run_after=run_after, backend=alias)
    return task


def describe(run: Run, task: Any, alias: str) -> Any:
    base, target = _framework(task).base, run.target or {}
    attempts = run.attempts if run.attempt else []
    result = base.TaskResult(
        task=task,
        id=id_of(run.pk, run.idempotency_key),
        status=base.TaskResultStatus(_STATUSES.get(run.status, "FAILED")),
        enqueued_at=enqueued_at(run.idempotency_key) if run.trigger == Trigger.ENQUEUE else run.due_at,
        started_at=run.started_at,
        last_attempted_at=attempts[-1].started_at if attempts else None,
        finished_at=run.finished_at,
        args=target["args"],
        kwargs=target["kwargs"],
        backend=alias,
        errors=[
            base.TaskError(exception_class_path=path, traceback=text) for path, text in _errors(run, attempts)
        ],
        worker_ids=[attempt.worker for attempt in attempts],
    )
    object.__setattr__(result, "_return_value", run.result)
    return result


def error_of(text: str, outcome: str) -> tuple[str, str]:
    """The path of the exception's class, and the traceback."""
    path, traceback = error_text.parse_error(text)
    # Stored errors have no final newline. The framework's tracebacks have one.
    return path or error_text.path_of(_STAND_INS.get(outcome, AttemptFailed)), f"{traceback}\n"


def _errors(run: Run, attempts: list[Attempt]) -> list[tuple[str, str]]:
    ended = [(each.error, each.outcome) for each in attempts if each.outcome not in ("", Outcome.SUCCEEDED)]
    if run.status == Status.CANCELLED and not (ended and ended[-1][1] == Outcome.CANCELLED):
        ended.append((Reason.in_words(run.reason), Outcome.CANCELLED))
    return [error_of(*each) for each in ended]


def _framework(task: Any) -> task_frameworks.Framework:
    framework = task_frameworks.for_task(task)
    assert framework is not None
    return framework
