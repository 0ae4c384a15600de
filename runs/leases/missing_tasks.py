"""A run whose task is not in the worker's code waits for a worker that has it, as during a deploy."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from runs.leases.renewals import hand_back
from runs.limits.queues import load_queues
from runs.models.options import grace_period
from runs.models.states import Lane, Trigger, Trouble
from runs.queue import alert_signals
from runs.queue.alert_signals import NewSignal

WAIT_LIMIT = timedelta(hours=1)
_SHORTEST_DELAY, _LONGEST_DELAY = timedelta(seconds=1), timedelta(seconds=30)


def may_wait(run: Any, now: datetime) -> bool:
    return now < (run.task_missing_since or now) + WAIT_LIMIT


def postpone(runs: Sequence[Any], now: datetime) -> None:
    """Hand back the locked runs with no attempt spent, to be claimed again after a growing delay."""
    changes, late = {}, []
    queues = load_queues(run.queue for run in runs)
    for run in runs:
        since = run.task_missing_since or now
        ready_at = now + min(max((now - since) / 4, _SHORTEST_DELAY), _LONGEST_DELAY)
        changes[run.id] = {"task_missing_since": since, "ready_at": ready_at}
        deadline = since + grace_period(run.misfire_grace_seconds)
        if run.trigger == Trigger.SCHEDULE and run.attempt == 1:
            # It is missed like any scheduled run that has not begun, and then follows its job's `misfire`.
            if run.lane == Lane.ON_TIME and not run.halt:
                changes[run.id]["miss_at"] = deadline - queues[run.queue].held(now)
        # Only one of its delays spans the end of the grace, so it is reported once.
        elif run.job_id and run.ready_at < deadline <= ready_at:
            cause = alert_signals.task_missing(run.queue)
            late.append(NewSignal(run.job_id, run.idempotency_key, run.scheduled_for, Trouble.MISSED, cause))
    hand_back(runs, now, changes)
    alert_signals.record(late, now)
