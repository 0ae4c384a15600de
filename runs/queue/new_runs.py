"""How runs come to be: enqueue, in the transaction of whoever decided that they should."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from runs.db import bulk
from runs.db.transactions import lock, lock_available
from runs.limits.queues import load_queues
from runs.metrics import Counters, Measure
from runs.models import Run, RunOptions
from runs.models.options import grace_period
from runs.models.run import UNFINISHED
from runs.models.states import Lane, Overlap, Reason, Stage, Status, Trigger
from runs.queue import outbox
from runs.queue.changes import replace
from runs.queue.overlap import Admission, Line
from runs.queue.paused_jobs import paused_among
from runs.queue.replaced_alerts import report_replaced

_ASKED_FOR = (Trigger.MANUAL, Trigger.BACKFILL)


class Skip(NamedTuple):
    """Why a fire time is not to run; with the rest, a stretch of them that begins there."""

    reason: str
    times: int | None = None
    until: datetime | None = None
    schedule: str = ""
    counted: bool = False  # it is part of a stretch that is being split


@dataclass(slots=True)
class NewRun:
    key: UUID
    job_id: int | None
    team_id: int
    terms: RunOptions
    trigger: str
    scheduled_for: datetime
    due_at: datetime
    lane: int = Lane.ON_TIME
    stale_at: datetime | None = None
    skip: Skip | None = None
    revives: int | None = None  # the skipped or cancelled run of this key, which the caller has locked
    behind_catch_up: bool = False
    piled_up: bool = False
    despite_pause: bool = False


def enqueue(orders: Sequence[NewRun], now: datetime) -> int:
    """Record a run for each order. Returns how many were passed over because their key has one already.

    The caller holds the locks of the orders' jobs, and gives each job's orders oldest first.
    """
    if not orders:
        return 0
    if in_line := [order for order in orders if _takes_turns(order) and not order.skip]:
        _apply_overlap([order for order in in_line if order.terms.overlap != Overlap.ALLOW], now)
        _exempt_from_pause([order for order in in_line if order.trigger in _ASKED_FOR])
        outbox.request_overlap_checks(order.job_id for order in in_line if not order.skip)
    held = {name: queue.held(now) for name, queue in load_queues(o.terms.queue for o in orders).items()}
    new = [_row(order, held, now) for order in orders if order.revives is None]
    revived = [{"id": order.revives, **_row(order, held, now)} for order in orders if order.revives]
    bulk.update(Run, revived)
    duplicates = len(new) - bulk.insert(Run, new, skip_duplicates_of="idempotency_key")
    _tally(orders, duplicates, now)
    return duplicates


def withdraw_early_runs(
    job_ids: Collection[int], now: datetime
) -> list[tuple[int, datetime, datetime | None]]:
    """Undo `enqueue` for these jobs' scheduled runs that are not yet due.

    Gives each one's job and fire time, and the job's fire time before it.
    """
    if not job_ids:
        return []
    scheduled = Run.objects.filter(trigger=Trigger.SCHEDULE)
    earlier = scheduled.filter(job_id=OuterRef("job_id"), id__lt=OuterRef("id")).order_by("-id")
    before = Subquery(earlier.values(time=Coalesce("stretch_until", "scheduled_for"))[:1])
    early = scheduled.filter(UNFINISHED, bulk.IdIn("job_id", job_ids), attempt=0, scheduled_for__gt=now)
    fields = ("id", "team_id", "queue", "job_id", "scheduled_for", before)
    rows = lock(early.filter(overlap=Overlap.ALLOW).values_list(*fields))
    bulk.delete(Run, "id", [row[0] for row in rows])
    sheet = Counters()
    for _, team_id, queue, *_ in rows:
        sheet.count(team_id, queue, Measure.RECALLED, Trigger.SCHEDULE)
    sheet.save(now)
    return [row[3:] for row in rows]


def lock_runs_to_replace(job_ids: Iterable[int]) -> set[int]:
    """Lock the runs that a new run of each job would replace. Returns the jobs for which someone else has.

    `enqueue` would wait for those, and a whole batch with it, so a loop passes over them for now.
    """
    if not (job_ids := set(job_ids)):
        return set()
    rivals = _rivals(job_ids).values_list("id", "job_id")
    locked = set(lock_available(rivals))
    return {job_id for _, job_id in set(rivals) - locked if job_id}


def _tally(orders: Sequence[NewRun], duplicates: int, now: datetime) -> None:
    taken = set[UUID]()
    if duplicates:  # the runs that were there already have the lowest ids
        runs = Run.objects.filter(idempotency_key__in=[o.key for o in orders if o.revives is None])
        taken = {key for _, key in sorted(runs.values_list("id", "idempotency_key"))[:duplicates]}
    sheet = Counters()
    for order in orders:
        where, skip = (order.team_id, order.terms.queue), order.skip
        if taken and order.key in taken:
            sheet.count(*where, Measure.DUPLICATES)
        elif not (skip and skip.counted):
            sheet.count(*where, Measure.CREATED, order.trigger)
            if skip:
                sheet.count(*where, Measure.SKIPPED, skip.reason, skip.times or 1)
    sheet.save(now)


def _takes_turns(order: NewRun) -> bool:
    return order.terms.overlap != Overlap.ALLOW or order.lane == Lane.CATCH_UP or order.piled_up


def _exempt_from_pause(orders: list[NewRun]) -> None:
    paused = paused_among(order.job_id for order in orders)
    for order in orders:
        order.despite_pause = order.job_id in paused


def _apply_overlap(orders: list[NewRun], now: datetime) -> None:
    if not orders:
        return
    lines = _lines({order.job_id for order in orders})
    # A duplicate must not replace the very run that it duplicates.
    keys = [order.key for order in orders if order.revives is None and lines[order.job_id].rivals]
    taken = set(Run.objects.filter(idempotency_key__in=keys).values_list("idempotency_key", flat=True))
    newest_rival: dict[int | None, NewRun] = {}
    replacing = set()
    for order in orders:
        if order.key in taken:
            continue
        admission = lines[order.job_id].admit(order.terms.overlap, order.lane)
        if admission is Admission.SKIP:
            order.skip = Skip(Reason.OVERLAP)
        elif admission is Admission.WAIT_BEHIND_CATCH_UP:
            order.behind_catch_up = True
        elif order.lane == Lane.ON_TIME:
            if admission is Admission.REPLACE:
                replacing.add(order.job_id)
                if order.job_id in newest_rival:
                    newest_rival[order.job_id].skip = Skip(Reason.OVERLAP)
            newest_rival[order.job_id] = order
    if replacing:
        report_replaced(_rivals(replacing), now)
        replace(_rivals(replacing), now)


def _lines(job_ids: set[Any]) -> dict[int | None, Line]:
    lines: dict[int | None, Line] = defaultdict(Line)
    for job_id, count in _rivals(job_ids).values_list("job_id").annotate(Count("id")).order_by():
        lines[job_id].rivals = count
    holders = Run.objects.filter(bulk.IdIn("job_id", job_ids), has_turn=True)
    for job_id, lane, finished_at in holders.values_list("job_id", "lane", "finished_at"):
        lines[job_id].catching_up = lane == Lane.CATCH_UP and finished_at is None
    return lines


def _rivals(job_ids: set[Any]) -> QuerySet[Run]:
    return Run.objects.filter(
        UNFINISHED, bulk.IdIn("job_id", job_ids), lane=Lane.ON_TIME, behind_catch_up=False
    )


def _row(order: NewRun, held: dict[str, timedelta], now: datetime) -> dict[str, Any]:
    terms, skip = order.terms, order.skip
    row = {
        "idempotency_key": order.key,
        "job_id": order.job_id,
        "team_id": order.team_id,
        **terms._asdict(),
        "trigger": order.trigger,
        "scheduled_for": order.scheduled_for,
        "due_at": order.due_at,
        "ready_at": order.due_at,
        "lane": order.lane,
        "stale_at": order.stale_at,
        "behind_catch_up": order.behind_catch_up,
        "piled_up": order.piled_up,
        "despite_pause": order.despite_pause,
        "attempts_spent": 0,
        "kept": False,
    }
    if skip:
        return row | {
            "target_json": "",
            "status": Status.SKIPPED,
            "reason": skip.reason,
            "finished_at": now,
            "stage": "",
            "miss_at": None,
            "overdue_at": None,
            "stretch_count": skip.times,
            "stretch_until": skip.until,
            "stretch_schedule": skip.schedule,
        }
    deadline = overdue_at = None
    if order.lane == Lane.CATCH_UP:
        deadline, overdue_at = (
            order.stale_at,
            now + grace_period(terms.misfire_grace_seconds) - held[terms.queue],
        )
    elif order.job_id:
        deadline = order.due_at + grace_period(terms.misfire_grace_seconds)
    return row | {
        "status": Status.WAITING,
        "reason": "",
        "finished_at": None,
        "stage": _first_stage(order, now),
        "miss_at": deadline and deadline - held[terms.queue],
        "overdue_at": overdue_at,
        "stretch_count": None,
        "stretch_until": None,
        "stretch_schedule": "",
    }


def _first_stage(order: NewRun, now: datetime) -> str:
    if _takes_turns(order):
        return Stage.HELD
    return Stage.DELAYED if order.due_at > now else Stage.READY
