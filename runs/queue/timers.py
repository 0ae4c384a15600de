"""What the passing of time does to waiting runs. Schedulers and workers both see to it."""

from datetime import datetime, timedelta
from typing import Any

from runs import bulk, findings, followups
from runs.findings import Found
from runs.limits import QueueGate, queues_named
from runs.models import Queue, Run
from runs.models.terms import grace
from runs.queue.turns import idle_since
from runs.states import Lane, Overlap, Reason, Stage, Status, Trigger, Trouble
from runs.tallies import Sheet
from runs.transactions import any_of, atomic, take

_FIELDS = (
    *("id", "job_id", "team_id", "idempotency_key", "scheduled_for", "trigger", "attempt", "overlap"),
    *("lane", "stage", "stale_at", "misfire_grace_seconds"),
)
_HOLDER_FIELDS = ("job_id", "trigger", "attempt", "ready_at", "finished_at")


def wake_delayed(now: datetime, limit: int = 1000) -> int:
    """Make ready the runs whose wait is over. Kept apart until then, future runs cost a claim nothing."""
    over = Run.objects.filter(stage=Stage.DELAYED, ready_at__lte=now).order_by("ready_at")
    with atomic():
        runs = take(over.values_list("id", "job_id", "overlap", "has_turn"), limit)
        # One that began to wait when its job still allowed overlap must now queue for the turn.
        in_line = {pk: job_id for pk, job_id, overlap, turn in runs if overlap != Overlap.ALLOW and not turn}
        bulk.update(
            Run, [{"id": pk, "stage": Stage.HELD if pk in in_line else Stage.READY} for pk, *_ in runs]
        )
        followups.nudge(in_line.values())
    return len(runs)


def sweep_missed(now: datetime, limit: int = 1000) -> int:
    """Report the runs that have not begun within their grace.

    A scheduled run is then missed: it is skipped, or moves to the catch-up lane. Any other, and any retry, is
    only overdue, and keeps its place.
    """
    names = [name for (name,) in bulk.groups(Run, "miss_at IS NOT NULL", ["queue"])]
    return sum(_sweep(queue, now, limit) for queue in queues_named(names).values() if not queue.paused)


def _sweep(queue: Queue, now: datetime, limit: int) -> int:
    if queue.max_running is not None:
        # Workers whose slots are all taken do not come to the gate, so look for them.
        with atomic():
            gate = QueueGate(queue, now)
            gate.close()
        queue = gate.queue
    late = Run.objects.filter(queue=queue.name, miss_at__lt=queue.clock(now)).order_by("miss_at")
    if not any_of(late):
        return 0
    with atomic():
        runs = take(late.values_list(*_FIELDS, named=True), limit)
        held_jobs = {run.job_id for run in runs if run.stage == Stage.HELD}
        holders = Run.objects.filter(bulk.Among("job_id", held_jobs), has_turn=True)
        idle = {run.job_id: idle_since(run, now) for run in holders.values_list(*_HOLDER_FIELDS, named=True)}
        rows = [_judge(run, idle.get(run.job_id), queue.held(now), now) for run in runs]
        bulk.update(Run, rows)
        _report(list(zip(runs, rows, strict=True)), queue.name, now)
        followups.nudge(run.job_id for run in runs if run.overlap != Overlap.ALLOW)
    return len(runs)


def _judge(run: Any, job_idle_since: datetime | None, queue_held: timedelta, now: datetime) -> dict[str, Any]:
    row = {
        "id": run.id,
        "status": Status.WAITING,
        "reason": "",
        "finished_at": None,
        "stage": run.stage,
        "lane": run.lane,
    }
    if run.lane == Lane.ON_TIME and run.stage == Stage.HELD and job_idle_since:
        deadline = job_idle_since + grace(run.misfire_grace_seconds)
        if deadline >= now:
            return row | {"miss_at": deadline - queue_held}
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
    return row | {"lane": Lane.CATCH_UP, "miss_at": run.stale_at and run.stale_at - queue_held}


def _report(judged: list[tuple[Any, dict[str, Any]]], queue: str, now: datetime) -> None:
    sheet, late = Sheet(), []
    for run, row in judged:
        if row["finished_at"]:
            sheet.count_end(run.team_id, queue, row["status"], row["reason"])
        reprieved = row["lane"] == Lane.ON_TIME and row["miss_at"]
        if run.lane == Lane.ON_TIME and not reprieved:
            cause = findings.unbegun(queue, run.attempt) + (" It was skipped." if row["finished_at"] else "")
            late.append(Found(run.job_id, run.idempotency_key, run.scheduled_for, Trouble.MISSED, cause))
    sheet.save(now)
    findings.record(late, now)
