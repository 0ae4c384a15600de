"""What the passing of time does to waiting runs. Schedulers and workers both see to it."""

from datetime import datetime, timedelta
from typing import Any

from runs.db import bulk
from runs.db.transactions import bounded_atomic, has_rows, lock_available
from runs.limits.queues import QueueGate, load_queues
from runs.metrics import Counters
from runs.models import Queue, Run
from runs.models.options import grace_period
from runs.models.states import Lane, Overlap, Reason, Stage, Status, Trigger, Trouble
from runs.queue import alert_signals, outbox
from runs.queue.alert_signals import NewSignal
from runs.queue.overlap import behind_schedule, takes_turns
from runs.queue.paused_jobs import paused_among
from runs.queue.turns import idle_since

_FIELDS = (
    *("id", "job_id", "team_id", "idempotency_key", "scheduled_for", "trigger", "attempt", "overlap"),
    *("lane", "stage", "stale_at", "misfire_grace_seconds", "piled_up", "task_missing_since"),
)
_WAKE_FIELDS = ("id", "job_id", "overlap", "lane", "piled_up", "has_turn", "attempts_spent")
_HOLDER_FIELDS = ("job_id", "trigger", "attempt", "ready_at", "finished_at")


def wake_delayed(now: datetime, limit: int = 1000) -> int:
    """Make ready the runs whose wait is over. Kept apart until then, future runs cost a claim nothing."""
    over = Run.objects.filter(stage=Stage.DELAYED, ready_at__lte=now).order_by("ready_at")
    with bounded_atomic():
        runs = lock_available(over.values_list(*_WAKE_FIELDS, named=True), limit)
        in_line = {run.id: run.job_id for run in runs if _needs_turn(run)}
        bulk.update(
            Run, [{"id": pk, "stage": Stage.HELD if pk in in_line else Stage.READY} for pk, *_ in runs]
        )
        outbox.request_overlap_checks(in_line.values())
    return len(runs)


def sweep_missed(now: datetime, limit: int = 1000) -> int:
    """Report the runs that have not begun within their grace.

    A scheduled run is then missed: it is skipped, or moves to the catch-up lane. Any other, and any retry, is
    only overdue, and keeps its place.
    """
    names = [name for (name,) in bulk.groups(Run, "miss_at IS NOT NULL", ["queue"])]
    return sum(_sweep(queue, now, limit) for queue in load_queues(names).values() if not queue.paused)


def _needs_turn(run: Any) -> bool:
    if not run.has_turn:
        return takes_turns(run)  # it began to wait when its job still allowed overlap
    return behind_schedule(run) and not run.attempts_spent  # its job may have been paused since its claim


def _sweep(queue: Queue, now: datetime, limit: int) -> int:
    if queue.max_running is not None:
        # Workers whose slots are all taken do not come to the gate, so look for them.
        with bounded_atomic():
            gate = QueueGate(queue, now)
            gate.close()
        queue = gate.queue
    late = Run.objects.filter(queue=queue.name, miss_at__lt=queue.clock(now)).order_by("miss_at")
    if not has_rows(late):
        return 0
    with bounded_atomic():
        runs = lock_available(late.values_list(*_FIELDS, named=True), limit)
        held_jobs = {run.job_id for run in runs if run.stage == Stage.HELD}
        holders = Run.objects.filter(bulk.IdIn("job_id", held_jobs), has_turn=True)
        idle = {run.job_id: idle_since(run, now) for run in holders.values_list(*_HOLDER_FIELDS, named=True)}
        paused = paused_among(held_jobs)
        rows = [
            _judge(run, idle.get(run.job_id), queue.held(now), now, paused=run.job_id in paused)
            for run in runs
        ]
        bulk.update(Run, rows)
        _report(list(zip(runs, rows, strict=True)), queue.name, now)
        outbox.request_overlap_checks(
            run.job_id
            for run, row in zip(runs, rows, strict=True)
            if takes_turns(run) or row["lane"] == Lane.CATCH_UP
        )
    return len(runs)


def _judge(
    run: Any, job_idle_since: datetime | None, queue_held: timedelta, now: datetime, *, paused: bool
) -> dict[str, Any]:
    """Return the new state of a run whose deadline has passed."""
    row = {
        "id": run.id,
        "status": Status.WAITING,
        "reason": "",
        "finished_at": None,
        "stage": run.stage,
        "lane": run.lane,
        "piled_up": run.piled_up,
    }
    if run.lane == Lane.ON_TIME and run.stage == Stage.HELD:
        # A pile can be long. Its runs get a new deadline with the turn, so that no sweep sees them again.
        if paused and (run.piled_up or (run.overlap == Overlap.QUEUE and not job_idle_since)):
            return row | {"miss_at": None, "piled_up": True}
        if job_idle_since and (deadline := job_idle_since + grace_period(run.misfire_grace_seconds)) >= now:
            return row | {"miss_at": None if run.piled_up else deadline - queue_held}
    if run.attempt or run.trigger != Trigger.SCHEDULE:
        return row | {"miss_at": None}
    if run.stale_at and run.stale_at <= now:
        return row | {
            "status": Status.SKIPPED,
            "reason": Reason.MISFIRE,
            "finished_at": now,
            "stage": "",
            "miss_at": None,
        }
    miss_at = run.stale_at and run.stale_at - queue_held
    return row | {"lane": Lane.CATCH_UP, "stage": Stage.HELD, "miss_at": miss_at}


def _report(judged: list[tuple[Any, dict[str, Any]]], queue: str, now: datetime) -> None:
    sheet, late = Counters(), []
    for run, row in judged:
        if row["finished_at"]:
            sheet.count_end(run.team_id, queue, row["status"], row["reason"])
        if run.lane == Lane.ON_TIME and not _reprieved(run, row):
            cause = (
                alert_signals.task_missing(queue)
                if run.task_missing_since
                else alert_signals.unbegun(queue, run.attempt)
            )
            cause += " It was skipped." if row["finished_at"] else ""
            late.append(NewSignal(run.job_id, run.idempotency_key, run.scheduled_for, Trouble.MISSED, cause))
    sheet.save(now)
    alert_signals.record(late, now)


def _reprieved(run: Any, row: dict[str, Any]) -> bool:
    """Return whether the run was only waiting for its turn, and so is not late."""
    if row["lane"] != Lane.ON_TIME or row["finished_at"]:
        return False
    return bool(row["miss_at"] or (row["piled_up"] and run.stage == Stage.HELD))
