"""Alerts for a job with `overlap: replace` that no worker serves.

Each of its runs may be replaced before its grace period is over, so that none is ever missed.
"""

from collections import defaultdict
from datetime import datetime

from django.db.models import OuterRef, Q, QuerySet, Subquery

from runs.db import bulk
from runs.limits.queues import load_queues
from runs.models import Run
from runs.models.options import grace_period
from runs.models.states import Lane, Reason, Stage, Trouble
from runs.queue import alert_signals
from runs.queue.alert_signals import NewSignal


def report_replaced(replaced: QuerySet[Run], now: datetime) -> None:
    """Report those of the runs, about to be replaced, whose job has had no worker for a grace period."""
    ready = replaced.filter(stage=Stage.READY, attempt=0)
    groups = defaultdict(list)
    for run_id, queue, seconds in ready.values_list("id", "queue", "misfire_grace_seconds"):
        groups[queue, now - grace_period(seconds)].append(run_id)
    queues = load_queues(name for name, _ in groups)
    for (name, since), run_ids in groups.items():
        if not queues[name].paused and queues[name].held_until <= since:
            cause = f"No worker of the queue {name} began it before the next run replaced it."
            runs = _unserved_since(run_ids, since).values_list("job_id", "idempotency_key", "scheduled_for")
            alert_signals.record([NewSignal(*run, Trouble.MISSED, cause) for run in runs], now)


def _unserved_since(run_ids: list[int], since: datetime) -> QuerySet[Run]:
    """Return those of the runs whose job has waited for a worker since then, with no run started."""
    # This reads back through a job's runs to the first that started or is that old, and no further.
    earlier = Run.objects.filter(job_id=OuterRef("job_id"), id__lte=OuterRef("id"), lane=Lane.ON_TIME)
    edge = earlier.filter(Q(attempt__gt=0) | Q(ready_at__lt=since)).order_by("-id")
    runs = Run.objects.filter(bulk.IdIn("id", run_ids))
    runs = runs.alias(edge_attempt=Subquery(edge.values("attempt")[:1]))
    runs = runs.alias(edge_reason=Subquery(edge.values("reason")[:1]))
    return runs.filter(edge_attempt=0, edge_reason__in=["", Reason.OVERLAP])
