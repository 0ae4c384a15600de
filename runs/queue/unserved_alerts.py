"""Alerts for runs that may fairly wait for hours: those in the catch-up lane, and those retried by hand.

Such a run is overdue only when no worker has served its queue for a whole grace period.
"""

from datetime import datetime

from runs.db import bulk, queries
from runs.db.transactions import bounded_atomic, has_rows, lock_available_rows
from runs.limits.queues import load_queues
from runs.loop import presence
from runs.models import Process, Queue, Run
from runs.models.rows import Columns, WaitRow
from runs.models.states import Lane, ProcessRole, Stage, Trigger, Trouble
from runs.queue import alert_signals
from runs.queue.alert_signals import NewSignal, late_cause
from runs.queue.start_deadlines import StartDeadlines


def report_unserved(now: datetime, limit: int = 1000) -> int:
    """Report each overdue run once. Return how many were reported or given longer."""
    awaited = Run.objects.filter(stage=Stage.READY, overdue_at__isnull=False)
    if not (names := list(queries.distinct_values(awaited, "queue"))):
        return 0
    unserved = load_queues(name for name, count in presence.count_workers(names, now).items() if not count)
    return sum(_report(queue, now, limit) for queue in unserved.values() if not queue.paused)


def _report(queue: Queue, now: datetime, limit: int) -> int:
    ready = Run.objects.filter(stage=Stage.READY, queue=queue.name)
    late = ready.filter(overdue_at__lt=queue.clock(now)).order_by("overdue_at")
    if not has_rows(late):
        return 0
    workers = Process.objects.filter(role=ProcessRole.WORKER)
    served_at = [worker.seen_at for worker in workers if worker.serves(queue)]
    deadlines, changes, signals = StartDeadlines([queue.name], now), list[Columns](), []
    with bounded_atomic():
        for run in lock_available_rows(late, WaitRow, limit):
            deadline = deadlines.after_grace(run, max([run.ready_at, *served_at]))
            overdue = deadlines.has_passed(queue.name, deadline)
            changes.append({"id": run.id, "overdue_at": None if overdue else deadline})
            if overdue:
                # A missed run was counted when it was missed.
                times = int(run.lane == Lane.ON_TIME or run.trigger != Trigger.SCHEDULE)
                signals.append(NewSignal.of(run, Trouble.MISSED, late_cause(run), times))
        bulk.update(Run, changes)
        alert_signals.record(signals, now)
    return len(changes)
