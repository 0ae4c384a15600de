"""Give a run back to a worker that was declared lost and has returned."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from runs.db import bulk
from runs.models import Attempt, Run
from runs.models.states import Halt, Outcome, Status

_FIELDS = ("id", "job_id", "attempt", "status", "attempts_spent", "max_attempts", "ready_at")


def restore_lost(leases: Collection[tuple[int, int, str]], now: datetime) -> set[int]:
    """Make the runs running again, unless a later attempt has replaced them or they were cancelled.

    The caller has locked the runs, and must renew or end each lease in the same transaction.
    Returns the ids of the restored runs.
    """
    ids = [run_id for run_id, _, _ in leases]
    # The run's own `worker` is no proof: another worker may have claimed the run and handed it back.
    lost = Attempt.objects.filter(bulk.IdIn("run_id", ids), outcome=Outcome.LOST)
    attempts = {(each.run_id, each.number, each.worker): each for each in lost.defer("output", "error")}
    ours = {attempt.run_id: attempt for lease in leases if (attempt := attempts.get(lease))}
    runs = Run.objects.filter(bulk.IdIn("id", ours), status__in=[Status.WAITING, Status.FAILED])
    restored = [run for run in runs.values_list(*_FIELDS, named=True) if run.attempt == ours[run.id].number]
    bulk.update(Run, [_running_again(run, ours[run.id], now) for run in restored])
    for run in restored:
        Attempt.objects.filter(run_id=run.id, number=run.attempt).delete()
    return {run.id for run in restored}


def _running_again(run: Any, attempt: Attempt, now: datetime) -> dict[str, Any]:
    # A run fails with attempts left only if its job was cancelled, and that still holds.
    no_retry = run.status == Status.FAILED and run.attempts_spent < run.max_attempts
    return {
        "id": run.id,
        "status": Status.RUNNING,
        "stage": "",
        "finished_at": None,
        "miss_at": None,
        "ready_at": min(run.ready_at, attempt.started_at),
        "worker": attempt.worker,
        "claimed_at": attempt.started_at,
        "lease_expires_at": now,
        "halt": Halt.NO_RETRY if no_retry else "",
        "attempts_spent": max(run.attempts_spent, 1),  # A retry by hand may have reset it.
        "kept": False,
        "watched": run.job_id is not None,  # Its job may have gained dependents since it failed.
    }
