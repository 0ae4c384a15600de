"""What a worker does with a lease short of ending it. All of it is safe to repeat."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from runs.conf import conf
from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available
from runs.leases.fencing import restore_lost
from runs.limits.queues import load_queues
from runs.metrics import Counters
from runs.models import Queue, Run
from runs.models.options import grace_period
from runs.models.states import Halt, Lane, Overlap, Reason, Stage, Status
from runs.queue import outbox
from runs.queue.overlap import takes_turns

_FENCE = ("id", "attempt", "worker", "status")
HAND_BACK_FIELDS = (
    *("job_id", "team_id", "queue", "overlap", "lane", "halt", "reason", "attempts_spent"),
    *("started_at", "claimed_at", "stale_at", "misfire_grace_seconds", "piled_up"),
)


class Lease(NamedTuple):
    run_id: int
    attempt: int
    worker: str


class Held(NamedTuple):
    runs: list[Any]  # locked, and still under the lease
    busy: set[int]  # locked by someone else: try these again


def lock_held(leases: Collection[Lease], *fields: str, restorable: Iterable[Lease], now: datetime) -> Held:
    """Lock the runs that are still under these leases. One locked row never holds up the others.

    A `restorable` lease counts even if it was declared lost, provided that nothing has replaced it.
    """
    wanted = {lease.run_id: (*lease, Status.RUNNING) for lease in leases}
    rows = Run.objects.values_list(*_FENCE, *fields, named=True)
    locked = lock_available(rows.filter(bulk.IdIn("id", wanted)))
    runs = [run for run in locked if run[:4] == wanted[run.id]]
    if len(runs) == len(wanted):
        return Held(runs, set())
    not_running = {run.id for run in locked if run.status != Status.RUNNING}
    if lost := [lease for lease in restorable if lease.run_id in not_running]:
        runs += rows.filter(bulk.IdIn("id", restore_lost(lost, now)))
    # What a locked row says now is no guide: its lock may be that of our own claim, not yet committed.
    others = Run.objects.filter(bulk.IdIn("id", wanted.keys() - {run.id for run in locked}))
    return Held(runs, set(others.values_list("id", flat=True)))


def is_exclusive(overlap: str, queue: Queue) -> bool:
    """Return whether a rule limits how many such runs execute at once, so that a lost one must be stopped."""
    return overlap != Overlap.ALLOW or queue.max_running is not None


class Renewal(NamedTuple):
    renewed: set[int]
    lost: set[int]
    exclusive: dict[int, float]  # the exclusive ones among the renewed, with their leases' seconds


def renew(leases: Sequence[Lease], now: datetime, restorable: Iterable[Lease] = ()) -> Renewal:
    """Extend the leases. That of an exclusive attempt grows with its age, so that it outlasts an outage."""
    with bounded_atomic():
        runs, busy = lock_held(leases, "overlap", "queue", "claimed_at", restorable=restorable, now=now)
        queues = load_queues(run.queue for run in runs)
        exclusive = {
            run.id: max(
                conf.lease_seconds, min((now - run.claimed_at).total_seconds(), conf.max_lease_seconds)
            )
            for run in runs
            if is_exclusive(run.overlap, queues[run.queue])
        }
        seconds = {run.id: exclusive.get(run.id, conf.lease_seconds) for run in runs}
        bulk.update(
            Run, [{"id": pk, "lease_expires_at": now + timedelta(seconds=s)} for pk, s in seconds.items()]
        )
    return Renewal(set(seconds), {lease.run_id for lease in leases} - seconds.keys() - busy, exclusive)


def stop_requests(run_ids: Collection[int]) -> dict[int, str]:
    """Those of the runs that are to be stopped, each with the reason."""
    return dict(Run.objects.filter(bulk.IdIn("id", run_ids), halt=Halt.STOP).values_list("id", "reason"))


def retry_forbidden(run_ids: Collection[int]) -> set[int]:
    """Return those of the runs whose jobs have been cancelled, so that this attempt is their last."""
    return set(Run.objects.filter(bulk.IdIn("id", run_ids), halt=Halt.NO_RETRY).values_list("id", flat=True))


def release(leases: Sequence[Lease], now: datetime) -> set[int]:
    """Hand back runs that never began, as if they had not been claimed. Returns the ids to try again."""
    with bounded_atomic():
        runs, busy = lock_held(leases, *HAND_BACK_FIELDS, restorable=leases, now=now)
        hand_back(runs, now, {})
    return busy


def hand_back(runs: Sequence[Any], now: datetime, changes: Mapping[int, dict[str, Any]]) -> None:
    """Undo the claims of locked runs. `changes` gives further columns to write, for all of them or none."""
    queues = load_queues(run.queue for run in runs)
    rows = []
    for run in runs:
        more = changes.get(run.id, {})
        # It was in time when it was claimed, so its grace counts from then, or from the end of its delay.
        grace_from = more.get("ready_at", run.claimed_at)
        rows.append(_unclaimed(run, grace_from, queues[run.queue].held(now), now) | more)
    bulk.update(Run, rows)
    outbox.request_overlap_checks(run.job_id for run in runs if takes_turns(run))
    sheet = Counters()
    for run in runs:
        if run.halt:
            sheet.count_end(run.team_id, run.queue, Status.CANCELLED, run.reason)
    sheet.save(now)


def _unclaimed(run: Any, grace_from: datetime, queue_held: timedelta, now: datetime) -> dict[str, Any]:
    deadline = None
    if run.job_id and not run.halt:
        if run.lane == Lane.ON_TIME:
            deadline = grace_from + grace_period(run.misfire_grace_seconds)
        elif run.attempt == 1:
            deadline = run.stale_at
    return {
        "id": run.id,
        "status": Status.CANCELLED if run.halt else Status.WAITING,
        "reason": (run.reason or Reason.CANCELLED) if run.halt else "",
        "finished_at": now if run.halt else None,
        "stage": "" if run.halt else Stage.DELAYED,
        "miss_at": deadline and deadline - queue_held,
        "halt": "",
        "attempt": run.attempt - 1,
        "attempts_spent": run.attempts_spent - 1,
        "started_at": run.started_at if run.attempt > 1 else None,
        "lease_expires_at": None,
    }
