"""Starting and stopping the schedule of a locked job. These change the instance; the caller saves it."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from jobs.models import AuditAction, Job, JobStatus
from jobs.operations import audit
from jobs.scheduler.firing import FiringBatch
from jobs.scheduler.timetable import Timetable, schedule_of
from jobs.schedules import ScheduleError
from jobs.schedules.misfire import Misfire
from runs import queue
from runs.access.callers import Caller
from runs.db.transactions import lock
from runs.models import Run
from runs.models.states import Reason, Status, Trouble
from runs.queue import alert_signals


def activate(job: Job, now: datetime, after: datetime) -> None:
    """Make the job active, from its first fire time later than `after`; a one-time job's may be earlier."""
    if job.status == JobStatus.PAUSED:
        queue.resume_job(job.pk, now)
    set_active(job, now, after)
    if job.run_at and job.status == JobStatus.COMPLETED:
        _revive_once(job, job.run_at, now)


def set_active(job: Job, now: datetime, after: datetime) -> None:
    """Set the job's fields as `activate` does, but take no lock and write no run."""
    job.status, job.next_run_at, job.armed_at = JobStatus.ACTIVE, None, after
    job.paused_at, job.paused_until, job.pause_reason = None, None, ""
    if job.run_at:
        set_next_fire_time(job, None if has_fired(job, now) else job.run_at)
    elif not job.dependent:
        set_next_fire_time(job, schedule_of(job).next_after(max(after, job.last_scheduled_at or after)))


def has_fired(job: Job, now: datetime) -> bool:
    """Tell whether a one-time job's `run_at` has a run, or had one that was pruned."""
    if job.run_at is None or job.run_at > max(now, job.last_scheduled_at or now):
        return False
    if job.pruned_until and job.run_at <= job.pruned_until:
        return True
    return Run.objects.filter(idempotency_key=Timetable(job).key(job.run_at)).exists()


def set_next_fire_time(job: Job, time: datetime | None) -> None:
    job.next_run_at = Timetable(job).due(time)
    job.status = JobStatus.ACTIVE if time else JobStatus.COMPLETED


def flush(job: Job, now: datetime, through: datetime, revives: int | None = None) -> bool:
    """Fire what the scheduler has yet to, up to `through`. Returns whether there was anything."""
    table = Timetable(job)
    if table.pending is None or table.pending > through:
        return False
    firing = FiringBatch(now)
    set_next_fire_time(job, firing.flush(table, through))
    for order in firing.orders:
        order.revives = revives
    job.last_scheduled_at = firing.latest.get(job.id, job.last_scheduled_at)
    firing.record()
    return True


def deactivate(job: Job, status: str, reason: str, now: datetime) -> None:
    """Stop the schedule. Fire times that were due, but had no run yet, are recorded as skipped."""
    table, firing = Timetable(job), FiringBatch(now)
    if status != JobStatus.PAUSED:  # a pause holds missed fire times
        firing.skip_backlogs(table, reason)
    firing.skip_due(table, reason)
    job.last_scheduled_at = firing.latest.get(job.id, job.last_scheduled_at)
    firing.record()
    if status == JobStatus.PAUSED:
        queue.pause_job(job.pk)
    job.status, job.next_run_at = status, None


def skip_backlogs(job: Job, reason: str, now: datetime) -> None:
    """Record the missed fire times that have no run yet as skipped."""
    firing = FiringBatch(now)
    firing.skip_backlogs(Timetable(job), reason)
    firing.record()


def unfire(jobs: Iterable[Job], now: datetime) -> list[Job]:
    """Take back the runs that were recorded ahead of their time. Returns the jobs that had one."""
    armed = (job for job in jobs if job.status in (JobStatus.ACTIVE, JobStatus.COMPLETED))
    ahead = {job.pk: job for job in armed if (job.last_scheduled_at or now) > now}
    recalled = queue.withdraw_early_runs(ahead, now)
    for job_id, time, time_before in recalled:
        set_next_fire_time(ahead[job_id], time)
        ahead[job_id].last_scheduled_at = time_before
    return [ahead[job_id] for job_id, _, _ in recalled]


def end_pause_if_over(job: Job, now: datetime) -> bool:
    """A pause ends at its `until`, however much later anyone comes to see to it."""
    until = job.paused_until
    if until is None or until > now:
        return False
    try:
        activate(job, now, until - Timetable(job).offset - timedelta.resolution)
    except ScheduleError as error:
        pause_broken(job, error, now)
    else:
        if job.misfire == Misfire.RUN_LATEST:
            queue.move_stale_time(job.id, job.next_run_at, now)
        audit.record(Caller(audit.SCHEDULER, until), job.id, AuditAction.RESUMED, "The pause ran out.")
    return True


def pause_broken(job: Job, error: Exception, now: datetime) -> None:
    """Left active, a job whose schedule cannot be computed would stay at the head of the due ones."""
    job.paused_at = Timetable(job).pending or job.paused_at or now  # so a resume can backfill from there
    job.status, job.next_run_at, job.paused_until = JobStatus.PAUSED, None, None
    queue.pause_job(job.pk)
    job.pause_reason = f"Its schedule cannot be computed. {error}"
    audit.record(Caller(audit.SCHEDULER, now), job.id, AuditAction.PAUSED, job.pause_reason)
    cause = f"The job was paused. {job.pause_reason}"
    alert_signals.record([alert_signals.NewSignal(job.id, None, job.paused_at, Trouble.MISSED, cause)], now)


def _revive_once(job: Job, run_at: datetime, now: datetime) -> None:
    runs: list[Run] = lock(Run.objects.filter(idempotency_key=Timetable(job).key(run_at)))
    if runs and _put_off(runs[0]):
        set_next_fire_time(job, run_at)
        flush(job, now, run_at, revives=runs[0].pk)


def _put_off(run: Run) -> bool:
    """Whether someone stopped it before it began; a policy's skip stands."""
    stopped = run.status == Status.CANCELLED or run.reason in (Reason.PAUSED, Reason.CANCELLED)
    return stopped and run.attempt == 0 and run.finished_at is not None
