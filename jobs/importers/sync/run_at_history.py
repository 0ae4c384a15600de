"""Which of a file's times are over. A file outlives its jobs, and must not run one of them again."""

from datetime import datetime, timedelta
from hashlib import blake2b

from jobs import definitions
from jobs.importers.specs import JobSpec
from jobs.models import Job, JobStatus
from jobs.models.job_set import JobSet
from jobs.scheduler.timetable import schedule_of
from runs.conf import conf
from runs.formats.timestamps import rfc3339


class OneTimes:
    def __init__(self, job_set: JobSet, now: datetime) -> None:
        self._set, self._now = job_set, now
        self._cutoff = now - timedelta(days=conf.retention_days)
        self._times = set(job_set.one_times.values())

    def given_before(self, wish: JobSpec) -> bool:
        return bool(wish.definition["run_at"]) and _digest(wish) in self._set.one_times

    def is_old(self, wish: JobSpec) -> bool:
        """Whether its `run_at` has passed, and may have run. One that is new follows its misfire policy."""
        run_at = wish.definition["run_at"]
        if not run_at or run_at > self._now:
            return False
        # By the time alone, or a change of key would run it again.
        return (
            run_at < self._cutoff
            or wish.start.status == JobStatus.COMPLETED
            or rfc3339(run_at) in self._times
        )

    def has_ended(self, wish: JobSpec) -> bool:
        """Whether its `ends_at` leaves a recurring job no fire time."""
        if not wish.definition["ends_at"] or wish.definition["run_at"]:
            return False
        job = Job(created_at=self._now, **definitions.to_columns(wish.definition))
        with definitions.schedule_errors():
            return schedule_of(job).next_after(self._now) is None

    def remember(self, wishes: list[JobSpec], *, pruned: bool) -> None:
        """Note the file's times on the set, which the caller saves.

        A time that has left the file is kept while it could come back and fire, unless it never came.
        """
        times = {}
        for digest, text in self._set.one_times.items():
            if (time := datetime.fromisoformat(text)) >= self._cutoff and not (pruned and time > self._now):
                times[digest] = text
        times |= {_digest(wish): rfc3339(at) for wish in wishes if (at := wish.definition["run_at"])}
        self._set.one_times = times


def _digest(wish: JobSpec) -> str:
    text = f"{wish.label} {rfc3339(wish.definition['run_at'])} {wish.team}"
    return blake2b(text.encode(), digest_size=10).hexdigest()
