"""What a worker does with a lease short of ending it. All of it is safe to repeat."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from runs import bulk, followups
from runs.conf import conf
from runs.limits import queues_named
from runs.models import Run
from runs.models.terms import grace
from runs.states import Halt, Lane, Overlap, Reason, Stage, Status
from runs.tallies import Sheet
from runs.transactions import atomic, take

_FENCE = ("id", "attempt", "worker", "status")
_RELEASE_FIELDS = (
    *("job_id", "team_id", "queue", "overlap", "lane", "halt", "reason", "attempts_spent"),
    *("started_at", "claimed_at", "stale_at", "misfire_grace_seconds"),
)


class Lease(NamedTuple):
    run_id: int
    attempt: int
    worker: str


class Held(NamedTuple):
    runs: list[Any]  # locked, and still under the lease
    busy: set[int]  # still under the lease, but locked by someone else: try these again


def lock_held(leases: Collection[Lease], *fields: str) -> Held:
    """The fence. It never waits, so one locked row cannot cost a worker its other leases."""
    wanted = {lease.run_id: (*lease, Status.RUNNING) for lease in leases}
    locked = take(Run.objects.filter(bulk.Among("id", wanted)).values_list(*_FENCE, *fields, named=True))
    runs = [run for run in locked if run[:4] == wanted[run.id]]
    if len(locked) == len(wanted):
        return Held(runs, set())
    others = Run.objects.filter(bulk.Among("id", wanted.keys() - {run.id for run in locked}))
    return Held(runs, {row[0] for row in others.values_list(*_FENCE) if row == wanted[row[0]]})


class Renewal(NamedTuple):
    renewed: set[int]
    lost: set[int]


def renew(leases: Sequence[Lease], now: datetime) -> Renewal:
    """Only the leases in hand: a claim whose answer was lost bears this worker's name, and must expire."""
    expires_at = now + timedelta(seconds=conf.lease_seconds)
    with atomic():
        runs, busy = lock_held(leases)
        bulk.update(Run, [{"id": run.id, "lease_expires_at": expires_at} for run in runs])
    renewed = {run.id for run in runs}
    return Renewal(renewed, {lease.run_id for lease in leases} - renewed - busy)


def stop_requests(run_ids: Collection[int]) -> dict[int, str]:
    """Those of the runs that are to be stopped, each with the reason."""
    return dict(Run.objects.filter(bulk.Among("id", run_ids), halt=Halt.STOP).values_list("id", "reason"))


def release(leases: Sequence[Lease], now: datetime) -> set[int]:
    """Hand back runs that never began, as if they had not been claimed. Returns the ids to try again."""
    with atomic():
        runs, busy = lock_held(leases, *_RELEASE_FIELDS)
        queues = queues_named(run.queue for run in runs)
        bulk.update(Run, [_unclaimed(run, queues[run.queue].held(now), now) for run in runs])
        followups.nudge(run.job_id for run in runs if run.overlap != Overlap.ALLOW)
        sheet = Sheet()
        for run in runs:
            if run.halt:
                sheet.count_end(run.team_id, run.queue, Status.CANCELLED, run.reason)
        sheet.save(now)
    return busy


def _unclaimed(run: Any, queue_held: timedelta, now: datetime) -> dict[str, Any]:
    deadline = None
    if run.job_id and not run.halt:
        if run.lane == Lane.ON_TIME:  # it was in time when it was claimed, so its grace counts from then
            deadline = run.claimed_at + grace(run.misfire_grace_seconds)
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
