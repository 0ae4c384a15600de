"""A job's schedule, jitter and keys, and the orders that it places with the queue."""

import json
from datetime import UTC, datetime, timedelta, tzinfo
from operator import attrgetter
from typing import Any
from uuid import UUID

from jobs import schedules
from jobs.models import Job
from jobs.schedules import Schedule, Stretch
from runs.models import RunOptions
from runs.models.states import Lane, Trigger
from runs.queue import NewRun, Skip, idempotency_keys

# What a Timetable and the firing read, for a caller that passes rows in place of Job instances.
TIMING = (
    *("cron", "every_seconds", "run_at", "timezone", "starts_at", "ends_at", "created_at"),
    *("seed", "jitter_seconds", "next_run_at", "last_scheduled_at"),
)
FIELDS = ("id", "team_id", "misfire", "armed_at", *TIMING, *RunOptions._fields)

_read_terms = attrgetter(*RunOptions._fields)


def terms_of(job: Job) -> RunOptions:
    return RunOptions._make(_read_terms(job))


def schedule_of(job: Job) -> Schedule:
    """Raises ScheduleError for a dependent job, which has none, and for one that no longer parses."""
    return schedules.build(**_recipe(job))


def schedule_from_json(note: str) -> Schedule:
    recipe = json.loads(note)
    for name in _INSTANTS:
        recipe[name] = recipe[name] and datetime.fromisoformat(recipe[name])
    return schedules.build(**recipe)


def zone_or_utc(job: Job) -> tzinfo:
    """A job whose zone has left the zone database must still be shown, so that it can be mended."""
    try:
        return schedules.zone(job.timezone)
    except schedules.ScheduleError:
        return UTC


class Timetable:
    __slots__ = ("job", "offset", "terms")

    def __init__(self, job: Job) -> None:
        self.job = job
        self.terms = terms_of(job)
        self.offset = schedules.jitter_offset(job.seed, job.jitter_seconds)

    @property
    def pending(self) -> datetime | None:
        """The first fire time that has no run yet."""
        return self.job.next_run_at and self.job.next_run_at - self.offset

    def due(self, time: datetime | None) -> datetime | None:
        return time and time + self.offset

    def note(self) -> str:
        """The schedule as it is now, for `schedule_from_json`."""
        return json.dumps(_recipe(self.job), default=datetime.isoformat)

    def key(self, time: datetime, cause: bytes = b"") -> UUID:
        return idempotency_keys.derive(time, self.source(cause))

    def source(self, cause: bytes) -> bytes:
        return b"%d:%d:%b" % (self.job.id, self.job.seed, cause)

    def order(self, time: datetime, trigger: str = Trigger.SCHEDULE, key: UUID | None = None) -> NewRun:
        job = self.job
        lane = Lane.CATCH_UP if trigger == Trigger.BACKFILL else Lane.ON_TIME
        return NewRun(
            key or self.key(time), job.id, job.team_id, self.terms, trigger, time, time + self.offset, lane
        )

    def skip(self, stretch: Stretch, reason: str, note: str = "") -> NewRun:
        order = self.order(stretch.first)
        many = stretch.count > 1
        order.skip = Skip(reason, stretch.count, stretch.last, note or self.note()) if many else Skip(reason)
        return order


_INSTANTS = ("run_at", "origin", "starts_at", "ends_at")


def _recipe(job: Job) -> dict[str, Any]:
    origin = None
    if job.every_seconds:
        origin = job.starts_at or job.created_at.replace(microsecond=0) + timedelta(seconds=1)
    return {
        "cron": job.cron,
        "every_seconds": job.every_seconds,
        "run_at": job.run_at,
        "timezone": job.timezone,
        "origin": origin,
        "starts_at": job.starts_at,
        "ends_at": job.ends_at,
    }
