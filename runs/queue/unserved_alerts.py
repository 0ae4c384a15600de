"""A run in the catch-up lane, or one retried by hand, has no deadline: it may fairly wait for hours.

It is overdue only when no worker has served its queue for a whole grace. Served queues are not read at all.
"""

from datetime import datetime

from runs.db import bulk
from runs.db.transactions import bounded_atomic, has_rows, lock_available
from runs.limits.queues import load_queues
from runs.loop import presence
from runs.models import Process, Queue, Run
from runs.models.options import grace_period
from runs.models.states import Lane, ProcessRole, Stage, Trigger, Trouble
from runs.queue import alert_signals
from runs.queue.alert_signals import NewSignal

_FIELDS = (
    *("id", "job_id", "idempotency_key", "scheduled_for"),
    *("trigger", "lane", "attempt", "ready_at", "misfire_grace_seconds"),
)


def report_unserved(now: datetime, limit: int = 1000) -> int:
    """Report each such run once. Returns how many were reported, or given longer."""
    awaited = f"stage = '{Stage.READY}' AND overdue_at IS NOT NULL"
    if not (names := [name for (name,) in bulk.groups(Run, awaited, ["queue"])]):
        return 0
    unserved = load_queues(name for name, count in presence.count_workers(names, now).items() if not count)
    return sum(_sweep(queue, now, limit) for queue in unserved.values() if not queue.paused)


def _sweep(queue: Queue, now: datetime, limit: int) -> int:
    ready = Run.objects.filter(stage=Stage.READY, queue=queue.name)
    late = ready.filter(overdue_at__lt=queue.clock(now)).order_by("overdue_at")
    if not has_rows(late):
        return 0
    served = [each.seen_at for each in Process.objects.filter(role=ProcessRole.WORKER) if each.serves(queue)]
    rows, found = [], []
    with bounded_atomic():
        for run in lock_available(late.values_list(*_FIELDS, named=True), limit):
            deadline = max([run.ready_at, *served]) + grace_period(run.misfire_grace_seconds)
            rows.append({"id": run.id, "overdue_at": deadline - queue.held(now) if deadline >= now else None})
            if deadline < now:
                # A missed run was counted when it was missed.
                times = int(run.lane == Lane.ON_TIME or run.trigger != Trigger.SCHEDULE)
                which = (run.job_id, run.idempotency_key, run.scheduled_for)
                found.append(
                    NewSignal(*which, Trouble.MISSED, alert_signals.unbegun(queue.name, run.attempt), times)
                )
        bulk.update(Run, rows)
        alert_signals.record(found, now)
    return len(rows)
