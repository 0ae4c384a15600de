"""From a task and its arguments to a waiting run, in the caller's transaction if there is one."""

from datetime import UTC, datetime
from typing import Any

from django.contrib.auth.models import Group
from django.db import transaction

from runs import queue
from runs.backend import TickbookBackend, results
from runs.backend.task_targets import target_for_task
from runs.db import clock
from runs.errors import Invalid
from runs.formats.storable import compact_json
from runs.models import Run, RunOptions
from runs.models.options import QUEUE_NAME, QUEUE_NAME_RULE, READABLE_RANGE
from runs.models.states import Kind, Overlap, Trigger
from runs.queue import idempotency_keys
from runs.targets import task_catalog, task_frameworks


def enqueue(backend: TickbookBackend, task: Any, args: Any, kwargs: Any) -> Any:
    framework = task_frameworks.for_task(task) or backend.framework
    terms = _terms(backend, task, _target(framework, task, args, kwargs))
    # All that can be refused has been, so nothing but the database's own failure spoils a transaction.
    with transaction.atomic(savepoint=False):
        team, _ = Group.objects.get_or_create(name=backend.chosen.team)
        order = _order(team.pk, terms, task.run_after, clock.now())
        queue.enqueue([order], results.enqueued_at(order.key))
        run = Run.objects.get(idempotency_key=order.key)
    result = results.describe(run, task, backend.alias)
    framework.signals.task_enqueued.send(type(backend), task_result=result)
    return result


def _target(framework: task_frameworks.Framework, task: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    if not QUEUE_NAME.match(task.queue_name):
        raise framework.InvalidTask(f"{task.queue_name!r} is not the name of a queue. {QUEUE_NAME_RULE}")
    if task.run_after and not READABLE_RANGE[0] <= task.run_after <= READABLE_RANGE[1]:
        raise framework.InvalidTask(
            f"run_after must lie between {READABLE_RANGE[0]:%Y} and {READABLE_RANGE[1]:%Y}."
        )
    try:
        return target_for_task(task, args, kwargs)
    except task_catalog.NotATask as refusal:
        raise framework.InvalidTask(f"Workers would refuse {task.module_path}. {refusal}") from None
    except Invalid as error:
        # The frameworks' own backends raise these two.
        kind = TypeError if isinstance(error.__cause__, TypeError) else ValueError
        raise kind(f"{task.module_path} cannot be enqueued. {error}") from None


def _terms(backend: TickbookBackend, task: Any, target: dict[str, Any]) -> RunOptions:
    options = backend.chosen
    return RunOptions(
        queue=task.queue_name,
        priority=int(task.priority),
        kind=Kind.PYTHON,
        target_json=compact_json(target),
        timeout_seconds=options.timeout_seconds,
        stop_grace_seconds=options.stop_grace_seconds,
        max_attempts=options.max_attempts,
        backoff_seconds=options.backoff_seconds,
        backoff_max_seconds=options.backoff_max_seconds,
        misfire_grace_seconds=60,  # only a scheduled run can be missed
        overlap=Overlap.ALLOW,
        watched=False,
    )


def _order(team_id: int, terms: RunOptions, run_after: datetime | None, now: datetime) -> queue.NewRun:
    key = idempotency_keys.generate(now)
    now = results.enqueued_at(key)
    time = run_after.astimezone(UTC) if run_after else now
    # A time in the past buys no place further up the queue.
    return queue.NewRun(key, None, team_id, terms, Trigger.ENQUEUE, time, max(time, now))
