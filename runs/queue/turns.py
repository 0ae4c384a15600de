"""Runs of a job that may not overlap enter as *held*, and leave one at a time, as each gets the turn.

Whatever changes such a job's runs leaves a Nudge. Of two changes that race, the nudge of the later is
read when both have committed, so no run stays held for good and neither side waits for the other.
A unique index stands behind it all: one run of a job has the turn.
"""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db import IntegrityError
from django.db.models import OuterRef, Subquery

from runs import bulk
from runs.limits import queues_named
from runs.models import Nudge, Queue, Run
from runs.models.run import UNFINISHED
from runs.models.terms import grace
from runs.states import Lane, Overlap, Stage, Trigger
from runs.transactions import atomic, take

_FIELDS = (
    *("id", "job_id", "queue", "overlap", "trigger", "lane", "stage", "has_turn", "attempt"),
    *("scheduled_for", "due_at", "ready_at", "miss_at", "finished_at", "misfire_grace_seconds"),
)


def pass_turns(now: datetime, limit: int = 1000) -> int:
    """Give the turn to the next run of each nudged job whose turn is free. Returns the nudges dealt with."""
    try:
        with atomic():
            return _pass_turns(now, limit)
    except IntegrityError:
        return 0  # a peer gave a turn first; the nudges are back, and the next look will see that


def idle_since(holder: Any, now: datetime) -> datetime:
    """Since when a job has waited for nothing but a worker. Time before that was held by overlap."""
    was_busy = holder.attempt or holder.trigger == Trigger.BACKFILL
    since: datetime = (holder.finished_at or now) if was_busy else holder.ready_at
    return since


def _pass_turns(now: datetime, limit: int) -> int:
    nudges = take(Nudge.objects.order_by("id").values_list("id", "job_id", *map(_first_held, Lane)), limit)
    if not nudges:
        return 0
    job_ids = {job_id for _, job_id, *_ in nudges}
    # In this order: a turn that is given between two of these reads shows in the later one.
    wanted = {run_id: job_id for _, job_id, *heads in nudges for run_id in heads if run_id}
    of_jobs = Run.objects.filter(bulk.Among("job_id", job_ids))
    wanted |= dict(of_jobs.filter(has_turn=True).values_list("id", "job_id"))
    locked = defaultdict(list)
    for run in take(Run.objects.filter(bulk.Among("id", wanted)).values_list(*_FIELDS, named=True)):
        locked[run.job_id].append(run)
        del wanted[run.id]
    # Without the turn, a run can be under way from a time when the job allowed overlap.
    past_held = of_jobs.filter(UNFINISHED, lane__in=Lane.values, stage__in=["", Stage.READY, Stage.DELAYED])
    occupied = set(past_held.filter(has_turn=False).values_list("job_id", flat=True))

    queues = queues_named(run.queue for runs in locked.values() for run in runs)
    again, taken, given = set(wanted.values()), [], []
    for job_id in locked.keys() - again - occupied:
        holder = next((run for run in locked[job_id] if run.has_turn), None)
        if any(run.stage != Stage.HELD and not run.has_turn for run in locked[job_id]):
            again.add(job_id)  # it changed before it was locked
            continue
        heir = min((run for run in locked[job_id] if run.stage == Stage.HELD), key=_place, default=None)
        if holder and not _gives_way(holder, heir):
            continue
        if holder:
            taken.append({"id": holder.id, "has_turn": False, "stage": holder.stage and Stage.HELD})
        if heir:
            given.append(_turn(heir, holder, queues[heir.queue], now))
    bulk.update(Run, taken)
    bulk.update(Run, given)
    done = [nudge_id for nudge_id, job_id, *_ in nudges if job_id not in again]
    bulk.delete(Nudge, "id", done)
    return len(done)


def _first_held(lane: int) -> Subquery:
    held = Run.objects.filter(UNFINISHED, job_id=OuterRef("job_id"), lane=lane, stage=Stage.HELD)
    return Subquery(held.order_by("scheduled_for", "id").values("id")[:1])


def _place(run: Any) -> tuple[int, datetime, int]:
    """`queue` promises order. Under the other policies a run that is on time goes first."""
    return (0 if run.overlap == Overlap.QUEUE else run.lane), run.scheduled_for, run.id


def _gives_way(holder: Any, heir: Any) -> bool:
    if holder.finished_at or holder.stage == Stage.HELD:  # held: retried before its turn was passed on
        return True
    # The catch-up lane can be hours long, and the job's on-time run is not to wait there with it.
    return bool(heir and holder.stage == Stage.READY and not holder.attempt and _place(heir) < _place(holder))


def _turn(heir: Any, holder: Any, queue: Queue, now: datetime) -> dict[str, Any]:
    ready_at = max(heir.due_at, idle_since(holder, now)) if holder else heir.due_at
    miss_at = heir.miss_at
    if miss_at and heir.lane == Lane.ON_TIME:
        miss_at = max(miss_at, ready_at + grace(heir.misfire_grace_seconds) - queue.held(now))
    return {"id": heir.id, "has_turn": True, "stage": Stage.READY, "ready_at": ready_at, "miss_at": miss_at}
