"""Firing after other jobs. A notice is deleted in the transaction that acts on it, so it counts once."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from jobs.models import Dependency, Job, JobStatus
from jobs.scheduler.pairing.matching import Match, Matcher, UpstreamRun, load_matchers
from jobs.scheduler.timetable import Timetable
from jobs.schedules import LATEST
from runs import queue
from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available
from runs.models import Run, RunEnded
from runs.models.states import Overlap, Reason, Status, Trigger
from runs.queue import idempotency_keys, outbox

_EDGES_A_STEP = 2000
_TIMELESS = idempotency_keys.lower_bound(LATEST)  # a key from here on does not begin with a readable time


class _Wanted(NamedTuple):
    order: queue.NewRun
    may_revive: list[UUID]  # the keys of the skipped runs that failures in the same round left


def fire_dependents(now: datetime, limit: int = 500) -> int:
    """Act on the ends of up to `limit` watched runs. Returns how many."""
    with bounded_atomic():
        notices, jobs = _take(limit)
        if not notices:
            return 0
        edges = list(Dependency.objects.filter(bulk.IdIn("downstream_id", jobs)))
        progress, out_of = load_matchers(edges), defaultdict(list)
        for edge in edges:
            out_of[edge.upstream_id].append(edge)
        wanted = []
        for notice in notices:
            for edge in out_of[notice.job_id]:
                job = jobs[edge.downstream_id]
                if edge.created_at <= notice.at and job.status != JobStatus.CANCELLED:
                    wanted += _follow(job, edge, progress.get(job.pk), notice, now)
        _record(wanted, jobs, now)
        newest = ("id", "success_key", "success_scheduled_for")
        bulk.update(Dependency, [{name: getattr(edge, name) for name in newest} for edge in edges])
        for each in progress.values():
            each.save()
        bulk.delete(RunEnded, "id", [notice.pk for notice in notices])
    return len(notices)


def _take(limit: int) -> tuple[list[RunEnded], dict[int, Job]]:
    """Notices, and locked with them all the jobs that they concern."""
    notices: list[RunEnded] = lock_available(RunEnded.objects.order_by("id"), limit)
    followers = defaultdict(set)
    edges = Dependency.objects.filter(bulk.IdIn("upstream_id", {notice.job_id for notice in notices}))
    for upstream_id, downstream_id in edges.values_list("upstream_id", "downstream_id"):
        followers[upstream_id].add(downstream_id)
    chosen, work = dict[UUID, RunEnded](), 0
    for notice in notices:
        # A run's second notice waits for the next step, when what its first one did is stored.
        if work < _EDGES_A_STEP and chosen.setdefault(notice.idempotency_key, notice) is notice:
            work += len(followers[notice.job_id])
    needed = set().union(*(followers[notice.job_id] for notice in chosen.values()))
    jobs = {job.pk: job for job in lock_available(Job.objects.filter(bulk.IdIn("id", needed)))}
    for busy in queue.lock_runs_to_replace(job.pk for job in jobs.values() if job.overlap == Overlap.REPLACE):
        del jobs[busy]
    return [notice for notice in chosen.values() if followers[notice.job_id] <= jobs.keys()], jobs


def _follow(
    job: Job, edge: Dependency, progress: Matcher | None, notice: RunEnded, now: datetime
) -> list[_Wanted]:
    """Return the run that a notice calls for, if any. A job with one upstream job has no `progress`."""
    table, result = Timetable(job), UpstreamRun(notice.scheduled_for, notice.idempotency_key)
    match = None
    if notice.status == Status.SUCCEEDED:
        match = progress.succeeded(edge, result, now) if progress else Match([result], [])
    elif notice.status in (Status.FAILED, Status.SKIPPED):
        if progress and not progress.needs(edge, result.scheduled_for):
            return []
        if not (match := progress.failed(edge, result, now) if progress else None):
            order = _order(table, result.scheduled_for, [result.key], now)
            order.skip = queue.Skip(Reason.UPSTREAM_FAILED)
            return [_Wanted(order, [])]
    if not match:
        return []
    order = _order(table, max(match.successes).scheduled_for, [key for _, key in match.successes], now)
    order.piled_up = notice.behind_schedule and job.overlap == Overlap.ALLOW
    if job.status == JobStatus.PAUSED and not (job.paused_until and job.paused_until <= notice.at):
        order.skip = queue.Skip(Reason.PAUSED)
    # An upstream run that was itself revived may have failed under another time, which its key still shows.
    failed_as = [
        UpstreamRun(idempotency_keys.time_of(key), key) for _, key in match.successes if key < _TIMELESS
    ]
    causes = dict.fromkeys([*match.failures, *failed_as, *match.successes])
    return [_Wanted(order, [table.key(time, key.bytes) for time, key in causes])]


def _order(table: Timetable, time: datetime, causes: list[UUID], now: datetime) -> queue.NewRun:
    order = table.order(
        time, Trigger.DEPENDENCY, table.key(time, b"".join(key.bytes for key in sorted(causes)))
    )
    order.due_at = now
    return order


def _record(wanted: list[_Wanted], jobs: dict[int, Job], now: datetime) -> None:
    made_up_for = {key for _, may_revive in wanted for key in may_revive}
    stored = Run.objects.filter(idempotency_key__in=made_up_for | {order.key for order, _ in wanted})
    runs = {key: (pk, reason) for key, pk, reason in stored.values_list("idempotency_key", "id", "reason")}
    revivable = {key: pk for key, (pk, reason) in runs.items() if reason == Reason.UPSTREAM_FAILED}
    orders = []
    for order, may_revive in wanted:
        if not may_revive and order.key in made_up_for:
            continue  # another notice of this step makes up for this failure
        if found := [key for key in may_revive if key in revivable]:
            order.key, order.revives = found[-1], revivable.pop(found[-1])
        if order.revives or order.key not in runs:
            orders.append(order)
    queue.enqueue(orders, now)
    # A failure is passed down a chain, so that each job in it shows why it did not run.
    blocked = [o for o in orders if o.terms.watched and o.skip and o.skip.reason == Reason.UPSTREAM_FAILED]
    outbox.notify(
        (outbox.Ended(o.job_id, o.key, o.scheduled_for, Status.SKIPPED) for o in blocked if o.job_id), now
    )
    latest: dict[int, datetime] = {}
    for order in orders:
        # A manual run may be dated ahead, and a schedule given to this job later would begin only there.
        job, time = jobs[order.job_id or 0], min(order.scheduled_for, now)
        latest[job.pk] = max(time, latest.get(job.pk) or job.last_scheduled_at or time)
    bulk.update(Job, [{"id": pk, "last_scheduled_at": time} for pk, time in latest.items()])
