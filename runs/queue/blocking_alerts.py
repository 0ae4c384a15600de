"""A run that hangs stops a job that may not overlap: its fire times are skipped or held, and none is missed.

So an attempt is reported once it has outlasted its grace and held up several fire times, or one for long.
The wait for the next attempt counts as part of it.
"""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, Func, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce, Greatest

from runs.db import bulk
from runs.db.transactions import bounded_atomic, indexed_reads, lock_available
from runs.formats.humanize import span
from runs.models import Run
from runs.models.options import grace_period
from runs.models.run import LEASED, UNFINISHED
from runs.models.states import Lane, Overlap, Reason, Stage, Trigger, Trouble
from runs.queue import alert_signals
from runs.queue.alert_signals import NewSignal

MANY = 3
LONG = timedelta(hours=1)

_MARKS = ("id", "claimed_at", "blocking_reported_at")


def report_blocking(now: datetime) -> int:
    """Report the runs that block their jobs, and again for each further fire time. Returns how many."""
    with indexed_reads():
        blocking = [run for run in _with_held_up(_slow(now), now) if _blocks(run, now)]
    if not blocking:
        return 0
    with bounded_atomic():
        unfinished = Run.objects.filter(UNFINISHED, bulk.IdIn("id", [run.id for run in blocking]))
        unchanged = set(lock_available(unfinished.values_list(*_MARKS)))  # a peer may have been quicker
        blocking = [run for run in blocking if run[: len(_MARKS)] in unchanged]
        bulk.update(Run, [{"id": run.id, "blocking_reported_at": now} for run in blocking])
        alert_signals.record([_found(run, now) for run in blocking], now)
    return len(blocking)


def _slow(now: datetime) -> list[int]:
    """One run of each job. Several can be running, with no turn, from a time when it allowed overlap."""
    running = Run.objects.filter(LEASED).exclude(overlap=Overlap.ALLOW)
    backing_off = Run.objects.filter(has_turn=True, stage=Stage.DELAYED).exclude(overlap=Overlap.ALLOW)
    fields = ("id", "job_id", "claimed_at", "misfire_grace_seconds")
    runs = sorted([*running.values_list(*fields), *backing_off.values_list(*fields)], reverse=True)
    slow = {job: pk for pk, job, began, seconds in runs if began and began + grace_period(seconds) < now}
    return list(slow.values())


def _with_held_up(run_ids: list[int], now: datetime) -> list[Any]:
    """`held_up` counts the fire times since the attempt began, or was last reported."""
    if not run_ids:
        return []
    fired = Run.objects.filter(job_id=OuterRef("job_id"), trigger__in=[Trigger.SCHEDULE, Trigger.DEPENDENCY])
    new = Q(scheduled_for__gt=OuterRef("since"), scheduled_for__lte=now)
    skipped = fired.filter(~Q(reason=""), new, reason=Reason.OVERLAP)
    held = fired.filter(UNFINISHED, lane=Lane.ON_TIME, stage=Stage.HELD)
    runs = Run.objects.filter(bulk.IdIn("id", run_ids))
    runs = runs.alias(since=Greatest("claimed_at", Coalesce("blocking_reported_at", "claimed_at")))
    runs = runs.annotate(
        held_up=_count(skipped) + _count(held.filter(new)), first_skipped=_due(skipped), first_held=_due(held)
    )
    fields = ("job_id", "idempotency_key", "scheduled_for", "held_up", "first_skipped", "first_held")
    return list(runs.values_list(*_MARKS, *fields, named=True))


def _count(runs: QuerySet[Run]) -> Subquery:
    return Subquery(runs.values(count=Func(F("id"), function="count")))


def _due(runs: QuerySet[Run]) -> Subquery:
    return Subquery(runs.order_by("scheduled_for").values("due_at")[:1])


def _blocks(run: Any, now: datetime) -> bool:
    if run.blocking_reported_at and run.blocking_reported_at >= run.claimed_at:
        return bool(run.held_up)
    first = min(filter(None, [run.first_skipped, run.first_held]), default=now)
    return bool(run.held_up >= MANY or max(first, run.claimed_at) + LONG <= now)


def _found(run: Any, now: datetime) -> NewSignal:
    cause = (
        f"Run {run.id} is unfinished after {span(now - run.claimed_at)}, and the job's runs may not overlap,"
        " so later ones cannot begin."
    )
    return NewSignal(
        run.job_id, run.idempotency_key, run.scheduled_for, Trouble.MISSED, cause, run.held_up or 1
    )
