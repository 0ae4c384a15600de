"""The question, and the shape of its answer."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import TextChoices

from jobs.models import Job
from jobs.operations.job_history import JobHistory
from jobs.scheduler.timetable import zone_or_utc
from runs.formats.humanize import format_time
from runs.models import Run
from runs.models.states import Status


class Verdict(TextChoices):
    """For an instant that has no run. One that has takes the run's status."""

    PAUSED = "paused"
    NOT_SCHEDULED = "not_scheduled"
    UPCOMING = "upcoming"
    OVERDUE = "overdue"
    PRUNED = "pruned"


VERDICTS = [*Status.values, *Verdict.values]


@dataclass
class Explanation:
    verdict: str
    at: datetime
    sentences: list[str]  # plain text, which may quote what users and jobs wrote
    run: Run | None = None
    other_runs: list[int] = field(default_factory=list)  # those that the sentences name
    upstream: list[Job] = field(default_factory=list)  # likewise
    before: datetime | None = None  # the nearest fire times
    after: datetime | None = None
    can_backfill: bool = False
    in_gap: bool = False  # the clocks jumped over the time asked for, and `at` is when they did

    @property
    def detail(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class Question:
    job: Job
    at: datetime
    now: datetime
    may_see_runs: bool

    @property
    def through(self) -> datetime:
        """Times are shown to the second, so a whole second stands for all of it."""
        return self.at if self.at.microsecond else self.at + timedelta(seconds=1) - timedelta.resolution

    @cached_property
    def trail(self) -> JobHistory:
        return JobHistory(self.job)

    def time(self, instant: datetime) -> str:
        return format_time(instant, zone_or_utc(self.job))
