"""Noticing that the clock has gone back, and letting the jobs go on from the present.

What was written while the clock was ahead lies in the future, and everything would wait for that time to
come again. A fire time whose run has begun is not repeated: its idempotency key is taken.
"""

import logging
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Max, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce

from jobs.models import Alert, AuditAction, AuditEvent, CatchUpRange, ClockState, Dependency, Job, JobStatus
from jobs.operations import audit, status
from jobs.operations.job_history import JobHistory
from jobs.scheduler.timetable import schedule_from_json
from jobs.schedules import ScheduleError
from runs import queue
from runs.db import bulk, clock
from runs.db.transactions import bounded_atomic, lock, lock_available
from runs.formats.humanize import format_count, span
from runs.loop import presence
from runs.models import AlertSignal, Incident, Run
from runs.models.run import UNFINISHED
from runs.models.states import ProcessRole, Status, Trigger, Trouble
from runs.queue import clock_rewind

logger = logging.getLogger(__name__)

_TOLERANCE = timedelta(seconds=10)  # a smaller step is waited out
_LOOK_EVERY = timedelta(seconds=5)
_NEWEST_EVENTS = 100  # a sample, so that many edits cost a look no more than a few
_JOB_TIMES = ("created_at", "armed_at", "paused_at", "last_scheduled_at")


class ClockStep(NamedTuple):
    at: datetime  # when it was noticed
    ahead_until: datetime
    ran_early: int = 0
    corrected: bool = False

    def __str__(self) -> str:
        cause = (
            f"The clock has gone back by {span(self.ahead_until - self.at)}, "
            "or a process ran with its clock that far ahead."
        )
        if not self.corrected:
            return f"{cause} Jobs wait until a scheduler has corrected their times."
        early = format_count(self.ran_early, "fire time")
        return f"{cause} The jobs go on" + (
            f", but do not repeat {early} that ran early." if self.ran_early else "."
        )


def last_step(now: datetime) -> ClockStep | None:
    """Return the step back that the clock has not yet made up for, if there is one. Writes nothing."""
    watch = ClockState.objects.filter(pk=1).first()
    if ahead_until := _future_time(watch, now):
        return ClockStep(now, ahead_until)
    if watch and watch.went_back_at and watch.went_back_from and now < watch.went_back_from:
        return ClockStep(watch.went_back_at, watch.went_back_from, watch.ran_early, watch.rewound_to is None)
    return None


def check_clock(now: datetime, limit: int = 500) -> int:
    """Note the time. After a step back, go through all jobs once, `limit` a call. Returns how many."""
    watch, new = ClockState.objects.get_or_create(pk=1, defaults={"latest": now})
    if not new and watch.rewound_to is None and abs(now - watch.latest) < _LOOK_EVERY:
        return 0
    with bounded_atomic():
        locked: list[ClockState] = lock_available(ClockState.objects.all())
        if not locked:
            return 0
        watch = locked[0]
        last_event_id = AuditEvent.objects.aggregate(last=Max("id", default=0))["last"]
        if new:
            watch.last_event_id = max(0, last_event_id - 1)  # rather than read the whole trail
        if ahead_until := _future_time(watch, now):
            _begin_rewinding(watch, ahead_until, max(now, clock.now()))
        watch.latest, watch.last_event_id = now, last_event_id
        done = 0 if watch.rewound_to is None else _rewind_next(watch, max(now, clock.now()), limit)
        watch.save()
    return done


def _future_time(watch: ClockState | None, now: datetime) -> datetime | None:
    """Return the latest time that a process is known to have read, if that is in the future."""
    seen = [presence.last_seen(role) for role in ProcessRole]
    if watch:
        events = AuditEvent.objects.filter(pk__gt=watch.last_event_id).order_by("-pk")[:_NEWEST_EVENTS]
        seen += [watch.latest, *events.values_list("at", flat=True)]
    latest = max(filter(None, seen), default=now)
    # `now` may be old after a wait. A time that is read after those rows cannot be.
    return latest if latest > now + _TOLERANCE and latest > clock.now() + _TOLERANCE else None


def _begin_rewinding(watch: ClockState, ahead_until: datetime, now: datetime) -> None:
    watch.went_back_at, watch.went_back_from, watch.rewound_to = now, ahead_until, 0
    watch.ran_early = clock_rewind.count_started_early(now)
    clock_rewind.rewind(now)
    Dependency.objects.filter(created_at__gt=now).update(created_at=now)  # only later successes count
    Alert.objects.filter(due_at__gt=now).update(due_at=now)
    logger.warning("%s", ClockStep(now, ahead_until, watch.ran_early, corrected=True))


def _rewind_next(watch: ClockState, now: datetime, limit: int) -> int:
    ids = list(
        Job.objects.filter(pk__gt=watch.rewound_to).order_by("pk").values_list("pk", flat=True)[:limit]
    )
    ahead = Q(*((f"{name}__gt", now) for name in _JOB_TIMES), _connector=Q.OR)
    wanted = set(Job.objects.filter(ahead, bulk.IdIn("id", ids)).values_list("pk", flat=True))
    jobs: list[Job] = lock_available(Job.objects.filter(bulk.IdIn("id", wanted)))
    if jobs:
        _rewind_jobs(jobs, now)
    if busy := wanted - {job.pk for job in jobs}:
        watch.rewound_to = min(busy) - 1
        return 0
    watch.rewound_to = ids[-1] if len(ids) == limit else None
    return len(ids)


def _rewind_jobs(jobs: list[Job], now: datetime) -> None:
    ids = [job.pk for job in jobs]
    clock_rewind.withdraw_future(ids, now)
    _end_stretches(ids, now)
    _forget_false_misses(ids, now)
    backlogs = CatchUpRange.objects.filter(bulk.IdIn("job_id", ids))
    backlogs.filter(first__gt=now).delete()
    backlogs.filter(until__gt=now).update(until=now)
    past = Run.objects.filter(job_id=OuterRef("id"), trigger=Trigger.SCHEDULE, scheduled_for__lte=now)
    newest = Subquery(past.order_by("-id").values(time=Coalesce("stretch_until", "scheduled_for"))[:1])
    last_fired = dict(Job.objects.filter(bulk.IdIn("id", ids)).values_list("pk", newest))
    for job in jobs:
        _rewind_job(job, last_fired[job.pk], now)
    fields = ("id", "status", "next_run_at", "paused_until", "pause_reason", *_JOB_TIMES)
    bulk.update(Job, [{name: getattr(job, name) for name in fields} for job in jobs])


def _forget_false_misses(job_ids: list[int], now: datetime) -> None:
    """Close the `missed` incidents that the wrong clock opened, unless a run of the job is still owed."""
    owed = Run.objects.filter(UNFINISHED, bulk.IdIn("job_id", job_ids), status=Status.WAITING)
    on_time = set(job_ids) - set(owed.values_list("job_id", flat=True).distinct())
    missed = Q(bulk.IdIn("job_id", on_time), trouble=Trouble.MISSED)
    AlertSignal.objects.filter(missed, at__gt=now).delete()
    Incident.objects.filter(missed, opened_at__gt=now).delete()


def _end_stretches(job_ids: list[int], now: datetime) -> None:
    """Cut each record of skipped fire times off at the present."""
    skipped = Run.objects.filter(~Q(reason=""), bulk.IdIn("job_id", job_ids), status=Status.SKIPPED)
    for run in lock(skipped.filter(stretch_until__gt=now)):
        try:
            past = schedule_from_json(run.stretch_schedule).stretch(run.scheduled_for, now)
        except ScheduleError:
            continue
        if past:
            queue.shorten_stretch(run.pk, past.count, past.last)


def _rewind_job(job: Job, last_fired: datetime | None, now: datetime) -> None:
    if job.status in (JobStatus.ACTIVE, JobStatus.COMPLETED) and (job.armed_at or now) > now:
        _restore_pause(job, now)
    job.created_at = min(job.created_at, now)  # an interval's grid begins there
    job.armed_at = job.armed_at and min(job.armed_at, now)
    job.paused_at = job.paused_at and min(job.paused_at, now)
    if job.dependent:
        job.last_scheduled_at = job.last_scheduled_at and min(job.last_scheduled_at, now)
    elif not status.has_fired(job, now):  # a one-time job that ran early keeps that time, and stays completed
        job.last_scheduled_at = last_fired
    if job.status in (JobStatus.ACTIVE, JobStatus.COMPLETED):
        try:
            status.set_active(job, now, after=now)
        except ScheduleError as error:
            status.pause_broken(job, error, now)


def _restore_pause(job: Job, now: datetime) -> None:
    """Undo the end of a pause whose `until` has not really come."""
    turns = job.events.filter(action__in=[AuditAction.PAUSED, AuditAction.RESUMED, AuditAction.CANCELLED])
    last = turns.order_by("-id").first()
    if last and last.action == AuditAction.RESUMED and last.actor == audit.SCHEDULER and last.at > now:
        last.delete()
        queue.pause_job(job.pk)
        pauses = JobHistory(job).eras[-1].pauses
        job.status, job.next_run_at, job.paused_until = JobStatus.PAUSED, None, last.at
        job.paused_at, job.pause_reason = (pauses[0].at, pauses[-1].reason) if pauses else (now, "")
