"""Finding the runs of an instant. No index has a job's runs by time, and a job may have millions."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import F, Q, QuerySet

from jobs.models import AuditAction, Job
from jobs.operations.job_history import recent_events
from jobs.scheduler.timetable import Timetable, schedule_from_json
from jobs.schedules import ScheduleError
from runs.db.paging import newest_first
from runs.models import Run
from runs.queue import idempotency_keys

MAX_RUNS_SEARCHED = 1000  # how many of a job's runs are looked through, from a place in an index
_MOST_JOBS = 10
_HASH = (1 << 80) - 1  # the part of a key that follows its time


def runs() -> QuerySet[Run]:
    return Run.objects.defer("target_json", "result_json")


def scheduled(job: Job, time: datetime) -> Run | None:
    return next(iter(runs().filter(idempotency_key=Timetable(job).key(time))), None)


def in_stretch(job: Job, start: datetime, end: datetime) -> tuple[Run, datetime] | None:
    """The skipped stretch that holds a fire time from `start` to `end`, and that time."""
    unrun = Run.objects.filter(~Q(reason=""), job_id=job.pk, scheduled_for__lte=end)
    # Not only the nearest: manual runs, and backfills on another schedule, can lie within a stretch.
    nearest = unrun.order_by("-scheduled_for").values_list("id", "stretch_until")[:MAX_RUNS_SEARCHED]
    for run in runs().filter(pk__in=[pk for pk, until in nearest if until and until >= start]):
        assert run.stretch_until
        if time := fire_time(
            run.stretch_schedule, max(start, run.scheduled_for), min(end, run.stretch_until)
        ):
            return run, time
    return None


def fire_time(note: str, start: datetime, end: datetime) -> datetime | None:
    """The first in the range, by a Timetable's note. If that can no longer be computed, any time may be."""
    try:
        return next(schedule_from_json(note).between(start, end), None)
    except ScheduleError:
        return start if start <= end else None


def of_any_trigger(job_ids: Sequence[int], start: datetime, end: datetime) -> list[Run]:
    """These jobs' runs for a range of up to a second, oldest first, even where their keys are unknown."""
    low, high = (
        idempotency_keys.derive(start, b"").int & ~_HASH,
        idempotency_keys.derive(end, b"").int | _HASH,
    )
    # The sums hide columns from the planner, which might otherwise go through a job's whole history.
    same_time = Run.objects.filter(idempotency_key__range=(UUID(int=low), UUID(int=high)))
    ids = set(same_time.alias(job=F("job_id") + 0).filter(job__in=job_ids).values_list("id", flat=True))
    for job_id in job_ids[:_MOST_JOBS]:
        # A key does not begin with the run's time if a request gave it, or if an upstream's retry revived it.
        asked = recent_events(job_id).filter(action=AuditAction.RUN_NOW, at__gte=start)
        manual = Run.objects.filter(pk__in=list(asked.values_list("changes__run", flat=True)[:100]))
        dated = [*manual.values_list("id", "scheduled_for"), *latest(job_id)]
        ids |= {pk for pk, time in dated if start <= time <= end}
    found = runs().filter(pk__in=sorted(ids)[-MAX_RUNS_SEARCHED:]).order_by("id")
    return [run for run in found if start <= run.scheduled_for <= end]


def latest(job_id: int) -> list[tuple[int, datetime]]:
    return list(newest_runs(job_id).values_list("id", "scheduled_for")[:MAX_RUNS_SEARCHED])


def newest_runs(job_id: int, before: int | None = None) -> QuerySet[Run]:
    """Newest first. Slice it."""
    of_job = newest_first(Run.objects.all(), job_id)
    return of_job.filter(id__lt=before) if before else of_job
