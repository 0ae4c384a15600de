"""The question about a job and a time, and the explanation that answers it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import TextChoices

from jobs.models import Job
from jobs.operations import audit
from jobs.operations.job_history import JobHistory, PastEvent
from jobs.scheduler.job_timing import zone_or_utc
from runs.formats.humanize import format_time
from runs.models import Run
from runs.models.states import Status


class Verdict(TextChoices):
    """The verdicts for a time that has no run. Otherwise the verdict is the run's status."""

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
    sentences: list[str]  # Plain text, which may quote what users and jobs wrote.
    run: Run | None = None
    other_runs: list[int] = field(default_factory=list)  # The runs that the sentences mention.
    upstream: list[Job] = field(default_factory=list)  # The jobs that the sentences mention.
    before: datetime | None = None  # The nearest fire times.
    after: datetime | None = None
    can_backfill: bool = False
    in_gap: bool = False  # True if the clocks skipped the given time. Then `at` is when they did.

    @property
    def detail(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class Question:
    job: Job
    at: datetime
    now: datetime
    may_see_runs: bool
    team_ids: list[int] | None  # The teams whose runs the answer may name. None stands for all.

    @property
    def through(self) -> datetime:
        """Return the end of the range in question. A whole second stands for all of that second."""
        return self.at if self.at.microsecond else self.at + timedelta(seconds=1) - timedelta.resolution

    @cached_property
    def history(self) -> JobHistory:
        return JobHistory(self.job)

    def format(self, instant: datetime) -> str:
        return format_time(instant, zone_or_utc(self.job))

    def by(self, event: PastEvent) -> str:
        """Return " by WHO at WHEN", or "" for an event that was too old to be read from the audit trail."""
        who = "the scheduler" if event.actor == audit.SCHEDULER else event.actor
        return f" by {who} at {self.format(event.at)}" if event.action else ""
