"""A job's past, rebuilt from its audit trail: which schedule it had when, and when that was stopped."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import F, Q, QuerySet

from jobs.definitions import TIME_FIELDS
from jobs.models import AuditAction, AuditEvent, Job, JobStatus
from jobs.scheduler.timetable import Timetable, schedule_of
from jobs.schedules import EARLIEST, LATEST, Schedule, ScheduleError
from runs.db.paging import newest_first

# Events are never pruned, and a program may add one with each request.
MAX_EVENTS_SEARCHED = 20_000
MAX_EVENTS_READ = 1000

_SCHEDULE = ("cron", "every_seconds", "run_at", "timezone", "starts_at", "ends_at")
_EDITED = (*_SCHEDULE, "jitter_seconds", "status")
# Only these keys are read: an edit also holds the whole target, twice.
_KEYS = (*_EDITED, "until", "replaced", "cancelled_runs", "backfilled_runs", "start", "end")
_STOPS_AND_STARTS = (AuditAction.PAUSED, AuditAction.RESUMED, AuditAction.CANCELLED)


class PastEvent(NamedTuple):
    action: str
    actor: str
    at: datetime
    reason: str
    changes: dict[str, Any]

    def instant(self, key: str) -> datetime | None:
        return _instant(self.changes.get(key))


@dataclass(frozen=True)
class SchedulePeriod:
    """From after `since` to `until`, nothing that bears on the job's firing changed."""

    job: Job  # with the schedule and the jitter that it had then
    since: datetime
    until: datetime = LATEST
    edit: PastEvent | None = None  # what gave it that schedule
    pauses: tuple[PastEvent, ...] = ()  # if paused: what began the pause, then each change to it
    cancel: PastEvent | None = None

    @property
    def stopped(self) -> bool:
        return bool(self.pauses or self.cancel)

    @property
    def offset(self) -> timedelta:
        return Timetable(self.job).offset

    @property
    def schedule(self) -> Schedule | None:
        """None for a job that follows others, and for a schedule that cannot be computed."""
        try:
            return schedule_of(self.job)
        except ScheduleError:
            return None


class JobHistory:
    def __init__(self, job: Job) -> None:
        self.job = job
        events = recent_events(job.pk)
        wanted = Q(action__in=[*_STOPS_AND_STARTS, AuditAction.BACKFILLED, AuditAction.CREATED])
        wanted |= Q(action=AuditAction.EDITED, changes__has_any_keys=_EDITED)
        columns = ("action", "actor", "at", "reason", *(f"changes__{key}" for key in _KEYS))
        rows = events.filter(wanted).reverse().values_list(*columns)[:MAX_EVENTS_READ]
        self.deeds = [PastEvent(*row[:4], _changes(row[4:])) for row in rows][::-1]  # type: ignore[call-arg]
        # Before this, the trail was not read.
        self.known_from = EARLIEST
        if not (self.deeds and self.deeds[0].action == AuditAction.CREATED):
            oldest = events.values_list("at", flat=True).first()
            self.known_from = self.deeds[0].at if len(self.deeds) == MAX_EVENTS_READ else oldest or EARLIEST
        eras = list(self._eras())
        self.eras = [replace(era, until=following.since) for era, following in pairwise(eras)] + eras[-1:]

    def era_at(self, instant: datetime) -> SchedulePeriod:
        """A change applies to the fire times after it. The first era also answers for all before it."""
        return next((era for era in self.eras if instant <= era.until), self.eras[-1])

    def after(self, deed: PastEvent, *actions: str) -> PastEvent | None:
        later = self.deeds[next(at for at, other in enumerate(self.deeds) if other is deed) + 1 :]
        return next((other for other in later if other.action in actions), None)

    def _eras(self) -> Iterator[SchedulePeriod]:
        jobs = [self.job]
        for deed in reversed(self.deeds):
            jobs.append(_undone(jobs[-1], deed))
        era = self._first_era(jobs.pop())
        yield era
        for deed in self.deeds:
            changed = self._changed(replace(era, job=jobs.pop()), deed)
            if changed != era or changed.job is not era.job:
                # Each caller reads the clock before it has the lock, so times can be a little out of order.
                era = replace(changed, since=max(deed.at, era.since))
                yield era

    def _first_era(self, job: Job) -> SchedulePeriod:
        """Where the trail was not read to its start, what follows tells how the job stood."""
        era = SchedulePeriod(job, job.created_at)
        first = next((d for d in self.deeds if d.action in _STOPS_AND_STARTS or "status" in d.changes), None)
        unread = PastEvent("", "", self.known_from, "", {})
        if (first.action == AuditAction.RESUMED) if first else job.status == JobStatus.PAUSED:
            return replace(era, pauses=(unread,))
        if (first.action == AuditAction.EDITED) if first else job.status == JobStatus.CANCELLED:
            return replace(era, cancel=unread)
        return era

    def _changed(self, era: SchedulePeriod, deed: PastEvent) -> SchedulePeriod:
        if deed.action == AuditAction.EDITED:
            edit = deed if deed.changes.keys() & set(_SCHEDULE) else era.edit
            return replace(era, edit=edit, cancel=None if "status" in deed.changes else era.cancel)
        if deed.action == AuditAction.RESUMED:
            return replace(era, pauses=())
        if deed.action == AuditAction.CANCELLED:
            return replace(era, pauses=(), cancel=era.cancel or deed)
        if deed.action == AuditAction.PAUSED and not self._only_cancelled_runs(era, deed):
            return replace(era, pauses=(*era.pauses, deed))
        return era

    def _only_cancelled_runs(self, era: SchedulePeriod, pause: PastEvent) -> bool:
        """`cancel_waiting` leaves an event even where the job was paused already, or had nothing to fire."""
        if not pause.changes.get("cancelled_runs"):
            return False
        if era.pauses:
            return not (pause.reason or pause.instant("until") or pause.changes.get("replaced"))
        if not era.schedule or era.schedule.next_after(pause.at - era.offset):
            return False
        end = self.after(pause, *_STOPS_AND_STARTS)
        return self.job.paused_at != pause.at and not (end and end.action == AuditAction.RESUMED)


def recent_events(job_id: int) -> QuerySet[AuditEvent]:
    """A job's latest events, oldest first and few enough to sort. The sum hides the primary key."""
    latest = newest_first(AuditEvent.objects.all(), job_id).values("id")[:MAX_EVENTS_SEARCHED]
    return AuditEvent.objects.filter(pk__in=latest).order_by(F("id") + 0)


def _changes(values: tuple[Any, ...]) -> dict[str, Any]:
    return {key: value for key, value in zip(_KEYS, values, strict=True) if value is not None}


def _undone(job: Job, deed: PastEvent) -> Job:
    if deed.action != AuditAction.EDITED:
        return job
    job = copy(job)
    for name in deed.changes.keys() - {"status"}:
        before = deed.changes[name]["before"]
        setattr(job, name, _instant(before) if name in TIME_FIELDS else before)
    job.cron = job.cron or ""
    return job


def _instant(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
