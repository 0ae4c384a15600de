"""Turns the due fire times of locked jobs into runs, for the scheduler and for operations alike.

Fire times that are too many for one step go into the job's backlog, as CatchUpRange rows.
"""

import logging
from datetime import datetime, timedelta

from jobs.models import CatchUpRange
from jobs.scheduler.job_timing import JobTiming
from jobs.schedules import MICROSECOND, FireTimeRange, ScheduleError, ScheduleSpec, misfire
from runs import queue
from runs.conf import conf
from runs.models.options import grace_period
from runs.models.states import IncidentKind, Lane, Overlap, Reason
from runs.queue import alert_signals

logger = logging.getLogger(__name__)

_MAX_RUNS_PER_FLUSH = 100  # An operation leaves the rest to the schedulers.
_MAX_RUNS_TOGETHER = 2  # More on-time runs of one job than this are a pile-up, and run one at a time.


class FiringBatch:
    """Collects new runs and backlogs. Call `save` in the transaction that advances `next_run_at`."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.runs: list[queue.NewRun] = []
        self.backlog: list[CatchUpRange] = []
        self._signals: list[alert_signals.NewAlertSignal] = []
        self._last_times: dict[int, datetime] = {}

    def fire(self, table: JobTiming, limit: int, *, has_backlog: bool = False) -> datetime | None:
        """Add about `limit` of the job's due runs. Returns its next fire time, which may be due too."""
        due_by = self.now - table.jitter
        missed_before = due_by - grace_period(table.options.misfire_grace_seconds)
        in_order = table.options.overlap == Overlap.QUEUE  # Then no run may overtake the backlog.
        time = table.next_fire_time
        if not (in_order and has_backlog):
            time = self._add_runs(table, table.spec, time, due_by, limit)
            if time is None or time >= missed_before:
                return time
        if in_order:
            return self._defer(table, time, due_by)
        time = self._defer(table, time, missed_before - MICROSECOND)
        return self._add_runs(table, table.spec, time, due_by, limit)

    def flush(self, table: JobTiming, through: datetime) -> datetime | None:
        """Fire, skip or defer each of the job's fire times up to `through`. Returns the next one."""
        time = table.next_fire_time
        if time and time <= through and not CatchUpRange.objects.filter(job_id=table.id).exists():
            time = self._add_runs(table, table.spec, time, through, _MAX_RUNS_PER_FLUSH)
        return self._defer(table, time, through)

    def catch_up(self, table: JobTiming, deferred: CatchUpRange, limit: int) -> datetime | None:
        """Add runs for the range's oldest fire times. Returns the first that is left, if any."""
        spec = ScheduleSpec.from_json(deferred.schedule)
        time = self._add_runs(table, spec, deferred.first, deferred.until, limit)
        return time if time and time <= deferred.until else None

    def skip_uncomputable(self, table: JobTiming, first: datetime) -> None:
        """Add one skipped run to show that the fire times from `first` on could not be computed."""
        self._skip(table, table.spec, FireTimeRange(first, first, 1), Reason.BROKEN_SCHEDULE)

    def skip_due(self, table: JobTiming, reason: str) -> None:
        """Skip the job's due fire times, except those in its backlog."""
        if (first := table.next_fire_time) and first <= self.now - table.jitter:
            self._skip_range(table, table.spec, first, self.now - table.jitter, reason)

    def skip_backlog(self, table: JobTiming, reason: str) -> None:
        """Skip the fire times in the job's backlog, and delete it."""
        backlog = CatchUpRange.objects.filter(job_id=table.id)
        for each in backlog:
            self._skip_range(table, ScheduleSpec.from_json(each.schedule), each.first, each.until, reason)
        backlog.delete()

    def last_scheduled_at(self, table: JobTiming) -> datetime | None:
        """Return the job's latest fire time that is accounted for, with those of this batch."""
        return self._last_times.get(table.id, table.last_scheduled_at)

    def save(self) -> None:
        CatchUpRange.objects.bulk_create(self.backlog)
        if duplicates := queue.enqueue(self.runs, self.now):
            logger.warning("Prevented %d duplicate runs.", duplicates)
        alert_signals.record(self._signals, self.now)

    def _add_runs(
        self, table: JobTiming, spec: ScheduleSpec, first: datetime | None, due_by: datetime, limit: int
    ) -> datetime | None:
        """Apply the misfire policy from `first` to `due_by`. Returns the first fire time that is left."""
        if first is None:
            return None
        missed_before = self.now - table.jitter - grace_period(table.options.misfire_grace_seconds)
        missed_before = min(missed_before, due_by + MICROSECOND)
        plan = misfire.plan(
            spec.build(), first, table.misfire, missed_before=missed_before, due_by=due_by, limit=limit
        )
        self._skip(table, spec, plan.skipped, Reason.MISFIRE)
        piled_up = len(plan.runs) > _MAX_RUNS_TOGETHER and self._is_pile_up(table, plan.runs)
        for time, missed, stale_at in plan.runs:
            run = table.new_run(time)
            run.piled_up = piled_up and not missed
            run.lane = Lane.CATCH_UP if missed else Lane.ON_TIME
            run.stale_at = table.due_at(stale_at)
            run.due_at = min(run.due_at, self.now)  # An edit fires a time whose jitter is not over yet.
            self.runs.append(run)
            self._advance(table, time)
        self._report_missed(table, plan.skipped, [time for time, missed, _ in plan.runs if missed])
        return plan.next

    def _is_pile_up(self, table: JobTiming, runs: list[misfire.PlannedRun]) -> bool:
        """Return whether the schedulers were away for several fire times that are still within the grace."""
        due_by = self.now - table.jitter - timedelta(seconds=conf.tick_seconds)
        late = sum(not missed and time <= due_by for time, missed, _ in runs)
        return table.options.overlap == Overlap.ALLOW and late > _MAX_RUNS_TOGETHER

    def _report_missed(self, table: JobTiming, skipped: FireTimeRange | None, late: list[datetime]) -> None:
        if not (skipped or late):
            return
        # A `run_at` that was already past when it was set has waited for a scheduler only since then.
        run_at, set_at = table.spec.run_at, table.armed_at or table.created_at
        grace = grace_period(table.options.misfire_grace_seconds)
        if run_at and run_at < set_at and self.now <= set_at + grace:
            return
        first = skipped.first if skipped else late[0]
        cause = "No scheduler fired it in time." + (" It was skipped." if skipped else "")
        count = len(late) + (skipped.count if skipped else 0)
        signal = alert_signals.NewAlertSignal(
            table.id, table.key(first), first, IncidentKind.MISSED, cause, count
        )
        self._signals.append(signal)

    def _skip(self, table: JobTiming, spec: ScheduleSpec, stretch: FireTimeRange | None, reason: str) -> None:
        if stretch:
            self.runs.append(table.skipped_run(stretch, reason, spec))
            self._advance(table, stretch.last)

    def _skip_range(
        self, table: JobTiming, spec: ScheduleSpec, first: datetime, until: datetime, reason: str
    ) -> None:
        try:
            self._skip(table, spec, spec.build().stretch(first, until), reason)
        except ScheduleError:  # A job with a broken schedule must still be possible to stop.
            self.skip_uncomputable(table, first)

    def _defer(self, table: JobTiming, first: datetime | None, until: datetime) -> datetime | None:
        """Put the fire times from `first` to `until` in the backlog. Returns the next one."""
        if first is None or first > until:
            return first
        schedule, spec_json = table.spec.build(), table.spec.to_json()
        self.backlog.append(CatchUpRange(job_id=table.id, schedule=spec_json, first=first, until=until))
        if stretch := schedule.stretch(first, until):
            self._advance(table, stretch.last)
        return schedule.next_after(until)

    def _advance(self, table: JobTiming, time: datetime) -> None:
        self._last_times[table.id] = max(
            time, self._last_times.get(table.id, table.last_scheduled_at) or time
        )
