"""Turns the due fire times of locked jobs into runs. The scheduler and the operations both do it this way."""

import logging
from datetime import datetime, timedelta

from jobs.models import CatchUpRange, Job
from jobs.scheduler.timetable import Timetable, schedule_from_json, schedule_of
from jobs.schedules import Schedule, ScheduleError, Stretch, misfire
from runs import queue
from runs.conf import conf
from runs.models.options import grace_period
from runs.models.states import Lane, Overlap, Reason, Trouble
from runs.queue import alert_signals
from runs.queue.alert_signals import NewSignal

logger = logging.getLogger(__name__)

_MAX_RUNS_PER_FLUSH = 100  # an operation leaves the rest to the schedulers
_MOST_FIRED_TOGETHER = 2  # on-time runs of one job; a scheduler that is a moment late makes no pile


class FiringBatch:
    """Gathers orders and backlogs, for `record` to write in the transaction that moves `next_run_at`."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.orders: list[queue.NewRun] = []
        self.backlogs: list[CatchUpRange] = []
        self.missed: list[NewSignal] = []
        self.latest: dict[int, datetime] = {}  # each job's new `last_scheduled_at`

    def fire(self, table: Timetable, room: int, *, has_backlog: bool = False) -> datetime | None:
        """Fire what is due of a job, in about `room` runs. Returns its next fire time, maybe due too."""
        schedule, due_by = schedule_of(table.job), self.now - table.offset
        in_order = table.terms.overlap == Overlap.QUEUE  # then nothing may overtake a backlog
        time = table.pending
        if not (in_order and has_backlog):
            time = self._plan(table, schedule, time, due_by, room)
            if time is None or time >= due_by - grace_period(table.terms.misfire_grace_seconds):
                return time
        if in_order:
            return self._set_aside(table, schedule, time, due_by)
        last_missed = due_by - grace_period(table.terms.misfire_grace_seconds) - timedelta.resolution
        return self._plan(table, schedule, self._set_aside(table, schedule, time, last_missed), due_by, room)

    def flush(self, table: Timetable, through: datetime) -> datetime | None:
        """Account for all of a job's fire times up to `through`. Returns the next one."""
        schedule, time = schedule_of(table.job), table.pending
        if time and time <= through and not table.job.backlogs.exists():
            time = self._plan(table, schedule, time, through, _MAX_RUNS_PER_FLUSH)
        return self._set_aside(table, schedule, time, through)

    def drain(self, table: Timetable, backlog: CatchUpRange, room: int) -> datetime | None:
        """Fire the oldest of a backlog. Returns the first fire time that is left of it."""
        schedule = schedule_from_json(backlog.schedule)
        time = self._plan(table, schedule, backlog.first, backlog.until, room, backlog.schedule)
        return time if time and time <= backlog.until else None

    def abandon(self, table: Timetable, first: datetime) -> None:
        """Leave a trace of fire times that can no longer be computed."""
        self._skip(table, Stretch(first, first, 1), Reason.BROKEN_SCHEDULE)

    def skip_due(self, table: Timetable, reason: str) -> None:
        """Record as skipped the job's fire times that are due, except those in its backlogs."""
        if table.pending and table.pending <= self.now - table.offset:
            self._skip_range(table, table.note(), table.pending, self.now - table.offset, reason)

    def skip_backlogs(self, table: Timetable, reason: str) -> None:
        """Record the job's backlogs as skipped, and delete them."""
        for backlog in table.job.backlogs.all():
            self._skip_range(table, backlog.schedule, backlog.first, backlog.until, reason)
        table.job.backlogs.all().delete()

    def record(self) -> int:
        """Returns the number of duplicates prevented: fire times that had a run already."""
        CatchUpRange.objects.bulk_create(self.backlogs)
        duplicates = queue.enqueue(self.orders, self.now)
        alert_signals.record(self.missed, self.now)
        if duplicates:
            logger.warning("Prevented %d duplicate runs.", duplicates)
        return duplicates

    def _plan(
        self,
        table: Timetable,
        schedule: Schedule,
        first: datetime | None,
        due_by: datetime,
        room: int,
        note: str = "",
    ) -> datetime | None:
        if first is None:
            return None
        job: Job = table.job
        missed_before = self.now - table.offset - grace_period(job.misfire_grace_seconds)
        found = misfire.plan(
            schedule,
            first,
            job.misfire,
            missed_before=min(missed_before, due_by + timedelta.resolution),
            due_by=due_by,
            room=room,
        )
        self._skip(table, found.skipped, Reason.MISFIRE, note)
        piled_up = len(found.firings) > _MOST_FIRED_TOGETHER and self._is_pile(table, found.firings)
        for time, missed, stale_at in found.firings:
            order = table.order(time)
            order.piled_up = piled_up and not missed
            order.lane = Lane.CATCH_UP if missed else Lane.ON_TIME
            order.stale_at = table.due(stale_at)
            order.due_at = min(order.due_at, self.now)  # an edit fires one that was waiting out its jitter
            self.orders.append(order)
            self._reached(job, time)
        self._report_missed(table, found.skipped, [time for time, missed, _ in found.firings if missed])
        return found.next

    def _is_pile(self, table: Timetable, firings: list[misfire.PlannedRun]) -> bool:
        """Return whether the schedulers were away for several fire times that are still within the grace."""
        due_by = self.now - table.offset - timedelta(seconds=conf.tick_seconds)
        late = sum(not missed and time <= due_by for time, missed, _ in firings)
        return table.terms.overlap == Overlap.ALLOW and late > _MOST_FIRED_TOGETHER

    def _report_missed(self, table: Timetable, skipped: Stretch | None, late: list[datetime]) -> None:
        job = table.job
        if not (skipped or late):
            return
        # A `run_at` that was past when it was given has waited for a scheduler only since then.
        given = job.armed_at or job.created_at
        if not (
            job.run_at and job.run_at < given and self.now <= given + grace_period(job.misfire_grace_seconds)
        ):
            first = skipped.first if skipped else late[0]
            cause = "No scheduler fired it in time." + (" It was skipped." if skipped else "")
            times = len(late) + (skipped.count if skipped else 0)
            self.missed.append(NewSignal(job.id, table.key(first), first, Trouble.MISSED, cause, times))

    def _skip(self, table: Timetable, stretch: Stretch | None, reason: str, note: str = "") -> None:
        if stretch:
            self.orders.append(table.skip(stretch, reason, note))
            self._reached(table.job, stretch.last)

    def _skip_range(self, table: Timetable, note: str, first: datetime, until: datetime, reason: str) -> None:
        try:
            self._skip(table, schedule_from_json(note).stretch(first, until), reason, note)
        except ScheduleError:  # stopping a job must work even then
            self.abandon(table, first)

    def _reached(self, job: Job, time: datetime) -> None:
        self.latest[job.id] = max(time, self.latest.get(job.id) or job.last_scheduled_at or time)

    def _set_aside(
        self, table: Timetable, schedule: Schedule, first: datetime | None, until: datetime
    ) -> datetime | None:
        if first is None or first > until:
            return first
        self.backlogs.append(
            CatchUpRange(job_id=table.job.id, schedule=table.note(), first=first, until=until)
        )
        if stretch := schedule.stretch(first, until):
            self._reached(table.job, stretch.last)
        return schedule.next_after(until)
