"""The end of an attempt, as its worker reports it or as the reaper finds it, and what follows for the run."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import DataError

from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available
from runs.executors.base import AttemptResult
from runs.leases import aftermath, backoff, missing_tasks
from runs.leases.renewals import Lease, lock_held
from runs.limits.queues import load_queues
from runs.models import Attempt, Run
from runs.models.options import grace_period
from runs.models.states import Halt, Lane, Outcome, Reason, Stage, Status

_FIELDS = (
    *("job_id", "idempotency_key", "scheduled_for", "started_at", "claimed_at", "ready_at", "halt", "reason"),
    *("attempts_spent", "max_attempts", "backoff_seconds", "backoff_max_seconds", "overlap", "watched"),
    *(
        "team_id",
        "queue",
        "trigger",
        "lane",
        "misfire_grace_seconds",
        "stale_at",
        "task_missing_since",
        "piled_up",
    ),
)
_LOST = AttemptResult(
    Outcome.LOST, 0, 0, error="The worker stopped renewing its lease: it died, froze or was cut off."
)


class Report(NamedTuple):
    lease: Lease
    ending: AttemptResult
    started_at: datetime
    finished_at: datetime


def finish(reports: Sequence[Report], now: datetime) -> set[int]:
    """Record the attempts that nothing has replaced, and drop the others. Returns the ids to try again."""
    try:
        return _finish(reports, now)
    except (DataError, UnicodeError) as error:
        if len(reports) > 1:
            return {run_id for report in reports for run_id in finish([report], now)}
        # Output is scrubbed, but a database whose encoding is not UTF-8 can still refuse it.
        note = f"Its output and result could not be stored: {ascii(str(error))[:500]}"
        bare = replace(reports[0].ending, output="", result=None, error=note)
        return _finish([reports[0]._replace(ending=bare)], now)


def _finish(reports: Sequence[Report], now: datetime) -> set[int]:
    by_run = {report.lease.run_id: report for report in reports}
    with bounded_atomic():
        results = (report.lease for report in reports if report.ending.outcome != Outcome.LOST)
        runs, busy = lock_held([report.lease for report in reports], *_FIELDS, restorable=results, now=now)
        missing = {
            run.id: run
            for run in runs
            if by_run[run.id].ending.task_missing and missing_tasks.may_wait(run, now)
        }
        if missing:
            missing_tasks.postpone(list(missing.values()), now)
        _end([(run, by_run[run.id]) for run in runs if run.id not in missing], now)
    return busy


def reap(now: datetime, limit: int = 1000) -> int:
    """End as lost the attempts whose leases have run out."""
    expired = Run.objects.filter(lease_expires_at__lt=now).order_by("lease_expires_at")
    with bounded_atomic():
        runs = lock_available(expired.values_list("id", "attempt", "worker", *_FIELDS, named=True), limit)
        _end([(run, Report(Lease(*run[:3]), _LOST, run.claimed_at, now)) for run in runs], now)
    return len(runs)


def _end(ended: list[tuple[Any, Report]], now: datetime) -> None:
    runs = [run for run, _ in ended]
    attempts = [_attempt(run, report) for run, report in ended]
    rows = [
        _next_state(run, report.ending, attempt)
        for (run, report), attempt in zip(ended, attempts, strict=True)
    ]
    _await_retries(runs, rows, now)
    bulk.insert(Attempt, attempts)
    bulk.update(Run, rows)
    aftermath.follow([aftermath.End(*each) for each in zip(runs, attempts, rows, strict=True)], now)


def _attempt(run: Any, report: Report) -> dict[str, Any]:
    ending = report.ending
    # A claim reads the clock before it looks, and the run may have become ready in between.
    started_at = max(report.started_at, run.claimed_at, run.ready_at)
    return {
        "run_id": run.id,
        "number": run.attempt,
        "worker": run.worker,
        "started_at": started_at,
        "finished_at": max(report.finished_at, started_at),
        "outcome": ending.outcome,
        "exit_code": ending.exit_code,
        "http_status": ending.http_status,
        "output": ending.output,
        "error": ending.error,
    }


def _next_state(run: Any, ending: AttemptResult, attempt: dict[str, Any]) -> dict[str, Any]:
    status = _status_after(run, ending)
    again = status == Status.WAITING
    return {
        "id": run.id,
        "status": status,
        "reason": (run.reason or Reason.CANCELLED) if status == Status.CANCELLED else "",
        "stage": Stage.DELAYED if again else "",
        "ready_at": attempt["finished_at"] + _wait(run, ending) if again else run.ready_at,
        "started_at": attempt["started_at"] if run.attempt == 1 else run.started_at,
        "finished_at": None if again else attempt["finished_at"],
        "attempts_spent": run.attempts_spent - (ending.outcome == Outcome.INTERRUPTED),
        "result_json": ending.result if ending.result not in (None, "null") else "",
        "lease_expires_at": None,
        "miss_at": None,
        "halt": "",
        "task_missing_since": None,
    }


def _await_retries(runs: list[Any], rows: list[dict[str, Any]], now: datetime) -> None:
    """A job's retry that no worker takes is overdue, like its first attempt."""
    again = [(run, row) for run, row in zip(runs, rows, strict=True) if row["stage"] and run.job_id]
    queues = load_queues(run.queue for run, _ in again)
    for run, row in again:
        if run.lane == Lane.ON_TIME:
            row["miss_at"] = (
                row["ready_at"] + grace_period(run.misfire_grace_seconds) - queues[run.queue].held(now)
            )


def _status_after(run: Any, ending: AttemptResult) -> str:
    if ending.outcome == Outcome.SUCCEEDED:
        return Status.SUCCEEDED
    if run.halt == Halt.STOP:
        return Status.CANCELLED
    if run.max_attempts == 1:  # at most once, however it ended
        return Status.FAILED
    if ending.outcome == Outcome.INTERRUPTED:
        return Status.CANCELLED if run.halt else Status.WAITING
    if run.halt or not ending.retryable or ending.task_missing or run.attempts_spent >= run.max_attempts:
        return Status.FAILED
    return Status.WAITING


def _wait(run: Any, ending: AttemptResult) -> timedelta:
    if ending.outcome in (Outcome.LOST, Outcome.INTERRUPTED):
        return timedelta(0)  # backoff spares a target in trouble, and this was the worker's
    return timedelta(
        seconds=backoff.wait_seconds(
            run.attempts_spent, run.backoff_seconds, run.backoff_max_seconds, ending.retry_after
        )
    )
