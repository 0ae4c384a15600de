"""Runs that must go one at a time enter as *held*, and leave as each gets its job's turn.

These are all runs of a job that may not overlap, and the missed, backfilled and piled-up runs of any job.
Whatever changes such runs leaves a Nudge. Of two changes that race, the nudge of the later is
read when both have committed, so no run stays held for good and neither side waits for the other.
A unique index stands behind it all: one run of a job has the turn.
"""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError
from django.db.models import OuterRef, Q, Subquery

from runs.db import bulk
from runs.db.transactions import bounded_atomic, indexed_reads, lock_available
from runs.limits.queues import load_queues
from runs.models import OverlapCheck, Queue, Run
from runs.models.options import grace_period
from runs.models.run import UNFINISHED
from runs.models.states import Lane, Overlap, Stage, Trigger
from runs.queue import outbox
from runs.queue.overlap import behind_schedule
from runs.queue.paused_jobs import paused_among

_FIELDS = (
    *("id", "job_id", "queue", "overlap", "trigger", "lane", "stage", "has_turn", "attempt"),
    *("scheduled_for", "ready_at", "miss_at", "finished_at", "misfire_grace_seconds"),
    *("attempts_spent", "piled_up", "despite_pause", "overdue_at"),
)
_PASSED_WITHIN = timedelta(seconds=2)


def pass_turns(now: datetime, limit: int = 1000) -> int:
    """Give the turn to the next run of each nudged job whose turn is free. Returns the nudges dealt with."""
    try:
        with bounded_atomic():
            return _pass_turns(now, limit)
    except IntegrityError:
        return 0  # a peer gave a turn first; the nudges are back, and the next look will see that


def recover_turns(now: datetime, limit: int = 1000) -> int:
    """Nudge the jobs whose turn stayed with a finished run. Return 0, as the work is left to `pass_turns`.

    During a rolling upgrade, a worker may end the run of an `allow` job without leaving a nudge.
    """
    spent = Run.objects.filter(has_turn=True, overlap=Overlap.ALLOW, finished_at__lt=now - _PASSED_WITHIN)
    with indexed_reads():
        job_ids = list(spent.order_by("finished_at").values_list("job_id", flat=True)[:limit])
    outbox.request_overlap_checks(job_ids)
    return 0


def idle_since(holder: Any, now: datetime) -> datetime:
    """Since when a job has waited for nothing but a worker. Time before that was held by overlap."""
    was_busy = holder.attempt or holder.trigger == Trigger.BACKFILL
    since: datetime = (holder.finished_at or now) if was_busy else holder.ready_at
    return since


def _pass_turns(now: datetime, limit: int) -> int:
    heads = [*(_first_held(UNFINISHED & Q(lane=lane)) for lane in Lane), _first_held(Q(despite_pause=True))]
    nudges = lock_available(OverlapCheck.objects.order_by("id").values_list("id", "job_id", *heads), limit)
    if not nudges:
        return 0
    job_ids = {job_id for _, job_id, *_ in nudges}
    # In this order: a turn that is given, or a pause that commits, between two reads shows in the later one.
    wanted = {run_id: job_id for _, job_id, *firsts in nudges for run_id in firsts if run_id}
    holders = Run.objects.filter(bulk.IdIn("job_id", job_ids), has_turn=True)
    wanted |= dict(holders.values_list("id", "job_id"))
    locked = defaultdict(list)
    for run in lock_available(Run.objects.filter(bulk.IdIn("id", wanted)).values_list(*_FIELDS, named=True)):
        locked[run.job_id].append(run)
        del wanted[run.id]
    held = {job_id: [run for run in runs if run.stage == Stage.HELD] for job_id, runs in locked.items()}
    occupied = _occupied([runs[0] for runs in held.values() if runs])
    paused = paused_among(locked)

    queues = load_queues(run.queue for runs in held.values() for run in runs)
    again, taken, given = set(wanted.values()), [], []
    for job_id in locked.keys() - again - occupied:
        holder = next((run for run in locked[job_id] if run.has_turn), None)
        if any(run.stage != Stage.HELD and not run.has_turn for run in locked[job_id]):
            again.add(job_id)  # it changed before it was locked
            continue
        heir = _heir(sorted(held[job_id], key=_place), paused=job_id in paused)
        if holder and not _gives_way(holder, heir, paused=job_id in paused):
            continue
        if holder:
            taken.append({"id": holder.id, "has_turn": False, "stage": holder.stage and Stage.HELD})
        if heir:
            given.append(_turn(heir, holder, queues[heir.queue], now))
    bulk.update(Run, taken)
    bulk.update(Run, given)
    done = [nudge_id for nudge_id, job_id, *_ in nudges if job_id not in again]
    bulk.delete(OverlapCheck, "id", done)
    return len(done)


def _first_held(condition: Q) -> Subquery:
    held = Run.objects.filter(condition, job_id=OuterRef("job_id"), stage=Stage.HELD)
    return Subquery(held.order_by("scheduled_for", "id").values("id")[:1])


def _occupied(held: list[Any]) -> set[int | None]:
    """Return the jobs of these held runs that have a run in their way which does not have the turn.

    Such a run is under way from a time when its job allowed overlap, or was taken back by its worker.
    """
    under_way = Run.objects.filter(UNFINISHED, has_turn=False, stage__in=["", Stage.READY, Stage.DELAYED])
    in_the_way = {
        Lane.CATCH_UP: [run.job_id for run in held],
        Lane.ON_TIME: [run.job_id for run in held if run.overlap != Overlap.ALLOW],
    }
    occupied = set[int | None]()
    for lane, job_ids in in_the_way.items():
        if job_ids:
            occupied.update(
                under_way.filter(bulk.IdIn("job_id", job_ids), lane=lane).values_list("job_id", flat=True)
            )
    return occupied


def _place(run: Any) -> tuple[int, datetime, int]:
    """Return the sort key of a held run: oldest first, but under `skip` and `replace` on-time runs lead."""
    return (run.lane if run.overlap in (Overlap.SKIP, Overlap.REPLACE) else 0), run.scheduled_for, run.id


def _heir(in_order: list[Any], *, paused: bool) -> Any:
    """Return the held run that is next, if any may start."""
    if in_order and paused and _held_by_pause(in_order[0]):
        # `queue` promises order, so there only a run that was asked for during the pause may overtake.
        in_order = [
            run
            for run in in_order
            if run.despite_pause or (run.overlap != Overlap.QUEUE and not _held_by_pause(run))
        ]
    return in_order[0] if in_order else None


def _held_by_pause(run: Any) -> bool:
    return behind_schedule(run) and not run.despite_pause


def _gives_way(holder: Any, heir: Any, *, paused: bool) -> bool:
    if holder.finished_at or holder.stage == Stage.HELD:  # held: retried or missed since it got the turn
        return True
    if holder.stage != Stage.READY:
        return False
    if paused and _held_by_pause(holder) and not holder.attempts_spent:
        return True
    # The catch-up lane can be hours long, and the job's on-time run is not to wait there with it.
    return bool(heir and not holder.attempt and _place(heir) < _place(holder))


def _turn(heir: Any, holder: Any, queue: Queue, now: datetime) -> dict[str, Any]:
    ready_at = max(heir.ready_at, idle_since(holder, now)) if holder else heir.ready_at
    miss_at = heir.miss_at
    # A piled-up run may have lost its deadline while it was held (queue.timers).
    if heir.lane == Lane.ON_TIME and (miss_at or (heir.piled_up and not heir.attempt)):
        deadline = ready_at + grace_period(heir.misfire_grace_seconds) - queue.held(now)
        miss_at = max(miss_at or deadline, deadline)
    overdue_at = heir.overdue_at
    # The report of an overdue run (queue.unserved) also stands for those that were overdue behind it.
    was_reported = holder and holder.lane == Lane.CATCH_UP and holder.overdue_at is None
    if was_reported and heir.lane == Lane.CATCH_UP and overdue_at and overdue_at < queue.clock(now):
        overdue_at = None
    return {
        "id": heir.id,
        "has_turn": True,
        "stage": Stage.READY,
        "ready_at": ready_at,
        "miss_at": miss_at,
        "overdue_at": overdue_at,
    }
