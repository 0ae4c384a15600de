"""What people do to runs, queues and workers: the one door for the API, the admin and the commands."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.dispatch import Signal

from runs import queue
from runs.access.callers import Caller, visible_to
from runs.access.permissions import CHANGE_QUEUE, CHANGE_RUN
from runs.db.transactions import bounded_atomic, lock
from runs.errors import Conflict, Invalid
from runs.loop import presence
from runs.models import Process, Queue, Run
from runs.models.options import QUEUE_NAME, QUEUE_NAME_RULE
from runs.models.states import ProcessRole, Reason, Status

# Sent inside the transaction, with `run`, `action` and `caller`, for whoever keeps the audit trail.
run_changed = Signal()


def retry(caller: Caller, run_id: int) -> Run:
    """Try a failed or cancelled run again, with the key and the target that it has."""
    caller.require(CHANGE_RUN, "retry a run")
    with bounded_atomic():
        run = _lock(caller, run_id)
        if run.status == Status.SKIPPED:
            raise Conflict({"status": "This run was skipped. Backfill its job to run it."})
        if run.status not in (Status.FAILED, Status.CANCELLED):
            raise Conflict(
                {"status": f"Only a failed or cancelled run can be retried; this one is {run.status}."}
            )
        queue.retry(run, caller.now)
        return _changed(caller, run, "run_retried")


def cancel(caller: Caller, run_id: int) -> Run:
    """Cancel a run. One that is running stays so for a moment, until its worker has stopped it."""
    caller.require(CHANGE_RUN, "cancel a run")
    with bounded_atomic():
        run = _lock(caller, run_id)
        if run.finished_at and run.status != Status.CANCELLED:
            raise Conflict({"status": f"This run is already over: it is {run.status}."})
        if not queue.cancel(Run.objects.filter(pk=run.pk), Reason.CANCELLED, caller.now):
            return run
        return _changed(caller, run, "run_cancelled")


def set_queue(caller: Caller, name: str, settings: Mapping[str, Any]) -> tuple[Queue, bool]:
    """Change those of a queue's settings that are given. Returns the queue, and whether it had none."""
    caller.require(CHANGE_QUEUE, "change a queue")
    errors = {field: why for field, value in settings.items() if (why := _queue_problem(field, value))}
    if not QUEUE_NAME.match(name):
        errors["name"] = QUEUE_NAME_RULE
    if errors:
        raise Invalid(errors)
    with bounded_atomic():
        _, created = Queue.objects.get_or_create(name=name)
        (stored,) = lock(Queue.objects.filter(name=name))
        stored.hold(caller.now, timedelta(0))
        was_paused, was_limited = stored.paused, stored.limited
        for field, value in settings.items():
            setattr(stored, field, value)
        stored.save()
        if not stored.paused and (was_paused or (was_limited and not stored.limited)):
            queue.hold_pile_ups(name, caller.now)
    return stored, created


def drain(caller: Caller, name: str) -> Process:
    """Ask a live worker to claim no more runs, and to exit when those that it has have ended."""
    caller.require(CHANGE_QUEUE, "drain a worker")
    process = presence.live(caller.now).get(name=name)
    if process.role != ProcessRole.WORKER:
        raise Conflict({"role": "Only a worker can drain. A scheduler holds no runs: stop it with SIGTERM."})
    Process.objects.filter(pk=process.pk).update(draining=True)
    process.draining = True
    return process


def _queue_problem(field: str, value: Any) -> str | None:
    if field in ("paused", "dedicated"):
        return None if isinstance(value, bool) else "Give true or false."
    if field == "max_running":
        sound = value is None or (type(value) is int and 1 <= value <= 1_000_000)
        return None if sound else "Give a whole number from 1 to 1,000,000, or null for no limit."
    if field == "max_per_second":
        sound = value is None or (type(value) in (int, float) and 1e-5 <= value <= 1_000_000)
        return None if sound else "Give a number from 0.00001 to 1,000,000, or null for no limit."
    return "Unknown field. A queue has paused, dedicated, max_running and max_per_second."


def _lock(caller: Caller, run_id: int) -> Run:
    runs: list[Run] = lock(visible_to(Run.objects.filter(pk=run_id), caller.user))
    if not runs:
        raise Run.DoesNotExist(f"There is no run {run_id}.")
    return runs[0]


def _changed(caller: Caller, run: Run, action: str) -> Run:
    run_changed.send(Run, run=run, action=action, caller=caller)
    run.refresh_from_db()
    return run
