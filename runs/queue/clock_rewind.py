"""Correcting the queue's stored times after the clock has gone back. Call these inside a transaction."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from django.db.models import OuterRef, Q, Subquery

from runs.conf import conf
from runs.db import bulk
from runs.db.transactions import lock
from runs.metrics import Counters, Measure
from runs.models import Attempt, Process, Queue, Run, Throttle
from runs.models.run import LEASED, UNFINISHED
from runs.models.states import Stage, Status, Trigger
from runs.queue import idempotency_keys
from runs.queue.overlap import request_overlap_checks

_FIRE_TIMES = Q(trigger__in=[Trigger.SCHEDULE, Trigger.BACKFILL])


def rewind(now: datetime) -> None:
    """Bring back the heartbeats, rate limits, queue clocks, leases and waits that lie in the future."""
    Process.objects.filter(seen_at__gt=now).update(seen_at=now)
    Process.objects.filter(started_at__gt=now).update(started_at=now)
    Throttle.objects.filter(paid_until__gt=now).update(paid_until=now)
    for field in ("paid_until", "held_from", "held_until"):
        Queue.objects.filter(**{f"{field}__gt": now}).update(**{field: now})
    Run.objects.filter(UNFINISHED, task_missing_since__gt=now).update(task_missing_since=now)
    _rewind_leases(now)
    _rewind_waits(now)


def count_started_early(now: datetime) -> int:
    """Count the fire times that are still ahead, and whose runs have begun."""
    # A key begins with its fire time, so its index finds them.
    ahead = Run.objects.filter(
        _FIRE_TIMES, idempotency_key__gte=idempotency_keys.lower_bound(now), scheduled_for__gt=now
    )
    return ahead.filter(attempt__gt=0).count()


def withdraw_future(job_ids: Collection[int], now: datetime) -> None:
    """Delete the locked jobs' waiting and skipped runs for future fire times, so that these fire on time."""
    future = Run.objects.filter(_FIRE_TIMES, bulk.IdIn("job_id", job_ids), scheduled_for__gt=now, attempt=0)
    fields = ("id", "job_id", "team_id", "queue", "trigger")
    runs = lock(future.filter(UNFINISHED).values_list(*fields, named=True))
    runs += lock(future.filter(~Q(reason=""), status=Status.SKIPPED).values_list(*fields, named=True))
    bulk.delete(Run, "id", [run.id for run in runs])
    request_overlap_checks({run.job_id for run in runs})  # one of them may have had its job's turn
    sheet = Counters()
    for run in runs:
        sheet.count(run.team_id, run.queue, Measure.RECALLED, run.trigger)
    sheet.save(now)


def _rewind_leases(now: datetime) -> None:
    """Never leave less than the lease that was granted: its worker counts that on its own clock."""
    shortest = timedelta(seconds=conf.lease_seconds)
    longest = max(shortest, timedelta(seconds=conf.max_lease_seconds))
    running = Run.objects.filter(LEASED).values_list("id", "started_at", "claimed_at", "lease_expires_at")
    rows = [
        {
            "id": run_id,
            "started_at": min(started_at, now),
            "claimed_at": min(claimed_at, now),
            "lease_expires_at": min(expires_at, now + min(max(expires_at - claimed_at, shortest), longest)),
        }
        for run_id, started_at, claimed_at, expires_at in lock(running)
    ]
    bulk.update(Run, rows)


def _rewind_waits(now: datetime) -> None:
    last_attempt = Attempt.objects.filter(run_id=OuterRef("id"), number=OuterRef("attempt"))
    # Runs that were enqueued earlier for a later time are right as they are, and may be millions.
    enqueued_for_later = Q(
        trigger=Trigger.ENQUEUE,
        attempt=0,
        stage=Stage.DELAYED,
        idempotency_key__lt=idempotency_keys.lower_bound(now),
    )
    waiting = Run.objects.filter(UNFINISHED, status=Status.WAITING, ready_at__gt=now)
    runs = waiting.exclude(enqueued_for_later).annotate(ended_at=Subquery(last_attempt.values("finished_at")))
    fields = ("id", "idempotency_key", "trigger", "stage", "attempt", "attempts_spent", "ended_at")
    times = ("due_at", "ready_at", "miss_at", "overdue_at")
    rows = []
    for run in lock(runs.values_list(*fields, *times, named=True)):
        ready_at = _ready_at(run, now)
        shift = run.ready_at - ready_at
        rows.append(
            {
                "id": run.id,
                # A ready run that is not due would hide those behind it from an idle worker.
                "stage": Stage.DELAYED if run.stage == Stage.READY and ready_at > now else run.stage,
                "due_at": min(run.due_at, ready_at),
                "ready_at": ready_at,
                "miss_at": run.miss_at and run.miss_at - shift,
                "overdue_at": run.overdue_at and run.overdue_at - shift,
            }
        )
    bulk.update(Run, rows)


def _ready_at(run: Any, now: datetime) -> datetime:
    """Return when a waiting run may begin. A backoff starts again from now; a chosen time stays."""
    due_at: datetime = run.due_at
    if run.attempt and run.attempts_spent:
        backoff: timedelta = run.ready_at - max(run.ended_at or now, now)
        return now + max(backoff, timedelta(0))
    has_run_after = run.trigger == Trigger.ENQUEUE and due_at != idempotency_keys.time_of(run.idempotency_key)
    chosen = not run.attempt and (has_run_after or run.trigger == Trigger.SCHEDULE)
    return max(due_at, now) if chosen else now
