"""Running fire times of the past that have not run."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice

from django.db import transaction
from django.db.models import Q, QuerySet

from jobs import arming, audit, definitions
from jobs.models import Action, Job
from jobs.operations.locking import atomic, lock_job
from jobs.roles import CHANGE_JOB
from jobs.schedules import EARLIEST
from jobs.timetable import Timetable, schedule_from, schedule_of
from runs import queue
from runs.access import Caller
from runs.clock import rfc3339
from runs.errors import Invalid
from runs.models import Run
from runs.states import Reason, Status, Trigger
from runs.transactions import lock

MOST_BACKFILLED = 50_000
_TICK = timedelta.resolution


def backfill(
    caller: Caller, job_id: int, start: datetime, end: datetime, *, dry_run: bool = False, force: bool = False
) -> int:
    """Run each fire time from `start` to `end` that has no run, or a skipped or cancelled one."""
    caller.require(CHANGE_JOB, "backfill a job")
    with atomic():
        job = lock_job(caller, job_id)
        start, end = (
            definitions.instant(start, job.timezone, "start"),
            definitions.instant(end, job.timezone, "end"),
        )
        if end < start:
            raise Invalid({"end": "This is before start."})
        if end > caller.now:
            raise Invalid({"end": f"The future cannot be backfilled. It is now {rfc3339(caller.now)}."})
        if job.pruned_until and start <= job.pruned_until and not force:
            pruned = (
                f"History up to {rfc3339(job.pruned_until)} was pruned, so these times may have run already."
            )
            raise Invalid({"start": f"{pruned} Start later, or give force."})
        # The scheduler's work comes first, or it could later skip a time that is run here.
        if arming.flush(job, caller.now, through=caller.now - Timetable(job).offset):
            job.save()
        found = _Backfill(job, caller.now, "end")
        found.revive(_unrun(job, start, end), start, end)
        found.add_unrecorded(start, end)
        if dry_run:
            transaction.set_rollback(True)
            return len(found.orders)
        if count := found.record():
            audit.record(
                caller, job.pk, Action.BACKFILLED, start=rfc3339(start), end=rfc3339(end), count=count
            )
    return count


def backfill_pause(job: Job, now: datetime) -> int:
    """For a locked, paused job: the fire times since the pause began, and those that it skipped then."""
    assert job.paused_at
    skipped = Run.objects.filter(
        ~Q(reason=""),
        job_id=job.pk,
        status=Status.SKIPPED,
        reason=Reason.PAUSED,
        finished_at__gte=job.paused_at,
    )
    start = max(job.paused_at - Timetable(job).offset, job.created_at, (job.pruned_until or EARLIEST) + _TICK)
    found = _Backfill(job, now, "backfill")
    found.revive(skipped, EARLIEST, now)
    found.add_unrecorded(start, now)
    return found.record()


def _unrun(job: Job, start: datetime, end: datetime) -> QuerySet[Run]:
    runs = Run.objects.filter(~Q(reason=""), job_id=job.pk, status__in=[Status.SKIPPED, Status.CANCELLED])
    reaching = Q(scheduled_for__gte=start) | Q(stretch_until__gte=start)
    return runs.filter(reaching, scheduled_for__lte=end).exclude(trigger=Trigger.MANUAL)


class _Backfill:
    def __init__(self, job: Job, now: datetime, field: str) -> None:
        self.job, self.now, self.field = job, now, field
        self.table = Timetable(job)
        self.orders: dict[object, queue.Order] = {}  # by key
        self.still_skipped: list[queue.Order] = []

    def revive(self, unrun: QuerySet[Run], start: datetime, end: datetime) -> None:
        self._refuse_too_many(unrun.count())
        for run in lock(unrun.defer("target_json")):
            if run.stretch_until:
                self._split(run, start, end)
            else:
                self._add(run.scheduled_for, run)

    def add_unrecorded(self, start: datetime, end: datetime) -> None:
        if self.job.dependent:
            return
        # A time that still waits out its jitter is the scheduler's, and so is one in a backlog.
        times = self._listed(schedule_of(self.job).between(start, min(end, self.now - self.table.offset)))
        for backlog in self.job.backlogs.all():
            owed = schedule_from(backlog.schedule)
            times = [t for t in times if not (backlog.first <= t <= backlog.until and owed.stretch(t, t))]
        for at in range(0, len(times), 5000):
            some = {self.table.key(time): time for time in times[at : at + 5000]}
            recorded = Run.objects.filter(idempotency_key__in=some).values_list("idempotency_key", flat=True)
            for key in some.keys() - set(recorded) - self.orders.keys():
                self._add(some[key], None)

    def record(self) -> int:
        orders = sorted(self.orders.values(), key=lambda order: order.scheduled_for)
        queue.enqueue([*orders, *self.still_skipped], self.now)
        return len(orders)

    def _split(self, run: Run, start: datetime, end: datetime) -> None:
        """Take the range out of a skipped stretch. What lies before it and after it stays skipped."""
        assert run.stretch_until
        schedule, first, last = schedule_from(run.stretch_schedule), run.scheduled_for, run.stretch_until
        inside = self._listed(schedule.between(max(first, start), min(last, end)))
        if not inside:
            return
        for time in inside:
            self._add(time, run if time == first else None)
        if before := schedule.stretch(first, inside[0] - _TICK):
            queue.shorten_stretch(run.pk, before.count, before.last)
        if after := schedule.stretch(inside[-1] + _TICK, last):
            rest = self.table.skip(after, run.reason, run.stretch_schedule)
            rest.skip = rest.skip and rest.skip._replace(counted=True)
            self.still_skipped.append(rest)

    def _add(self, time: datetime, revives: Run | None) -> None:
        order = self.table.order(time, Trigger.BACKFILL, revives.idempotency_key if revives else None)
        order.due_at = min(order.due_at, self.now)
        order.revives = revives.pk if revives else None
        self.orders[order.key] = order
        self._refuse_too_many(len(self.orders))

    def _listed(self, times: Iterable[datetime]) -> list[datetime]:
        listed = list(islice(times, MOST_BACKFILLED + 1))
        self._refuse_too_many(len(listed))
        return listed

    def _refuse_too_many(self, count: int) -> None:
        if count > MOST_BACKFILLED:
            message = (
                f"That is more than {MOST_BACKFILLED:,} fire times. Backfill them in several shorter ranges."
            )
            raise Invalid({self.field: message})
