"""Whether all is well, and if not, why, with a link to where each cause can be looked into."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.urls import reverse
from django.utils.text import Truncator

from jobs.admin.overview.activity import RECENT_MINUTES, Activity
from jobs.admin.overview.backlog import QueueBacklog, QueueRow
from jobs.admin.overview.failures import Failing
from jobs.models import Alert
from jobs.scheduler.clock_steps import ClockStep
from runs.access.permissions import VIEW_QUEUE
from runs.formats.humanize import format_count, span
from runs.models import Process
from runs.models.states import ProcessRole

_MOST_QUEUES = 5
_MOST_JOBS = 3


class Concern(NamedTuple):
    grave: bool
    text: str
    link: str = ""
    url: str = ""


class OverallStatus:
    def __init__(self, user: Any, problems: Sequence[str]) -> None:
        self.user = user
        self.halted = bool(problems)
        self._causes = [Concern(True, problem) for problem in problems]

    @property
    def causes(self) -> list[Concern]:
        return sorted(self._causes, key=lambda cause: not cause.grave)

    @property
    def level(self) -> str:
        return "bad" if any(cause.grave for cause in self._causes) else "warn" if self._causes else "good"

    def __str__(self) -> str:
        if self.halted:
            return "Scheduling is not healthy"
        count = len(self._causes)
        return f"{format_count(count, 'thing needs', 'things need')} attention" if count else "All is well"

    def weigh_processes(self, live: Sequence[Process]) -> None:
        """Health allows time for a restart, so it does not yet tell of one that has just left."""
        if not self.halted:
            gone = (role for role in ProcessRole if not any(process.role == role for process in live))
            self._causes += [Concern(False, f"The last {role} has just stopped.") for role in gone]

    def weigh_clock(self, step: ClockStep | None, now: datetime) -> None:
        """Keep naming a step back after health has stopped, while fire times that ran early lie ahead."""
        if step and step.ran_early and not any(cause.text == str(step) for cause in self._causes):
            last = f"The last of them is at most {span(step.ahead_until - now)} away."
            self._causes.append(Concern(False, f"{step} {last}"))

    def weigh_backlog(self, backlog: QueueBacklog) -> None:
        causes = [cause for line in backlog.lines if (cause := self._about(line))]
        self._causes += causes[:_MOST_QUEUES]
        if rest := causes[_MOST_QUEUES:]:
            self._causes.append(Concern(any(c.grave for c in rest), f"More queues are held up: {len(rest)}."))

    def weigh_activity(self, activity: Activity) -> None:
        """Runs that have no job open no incident, so this is all that tells of their failures."""
        if count := activity.recently_failed:
            text = f"{format_count(count, 'run')} failed in the last {RECENT_MINUTES} minutes."
            self._causes.append(Concern(False, text, "Failed runs", _runs(status="failed")))

    def weigh_troubles(self, failing: Failing, undelivered: Sequence[Alert]) -> None:
        if failing.jobs:
            jobs = "At least " * failing.capped + format_count(failing.jobs, "job is", "jobs are")
            text = f"{jobs} failing or late{_names(failing)}"
            self._causes.append(Concern(True, text, "Failing jobs", _url("jobs_alert_incidents")))
        if undelivered:
            first, others = undelivered[0], len(undelivered) - 1
            more = f" and {format_count(others, 'other address', 'other addresses')}" if others else ""
            text = f"Alerts to {first.place}{more} cannot be delivered."
            self._causes.append(Concern(True, text, "Alerts", _url("jobs_alert_changelist")))

    def _about(self, line: QueueRow) -> Concern | None:
        waiting = f"{'over ' * line.depth.capped}{format_count(line.depth.waiting, 'run waits', 'runs wait')}"
        link = "Waiting runs", _runs(status="waiting", queue=line.name)
        if line.state == "paused":
            if self.user.has_perm(VIEW_QUEUE):
                link = "Queues", _url("runs_queue_changelist")
            there = f", and {waiting} in it" if line.depth.waiting else ""
            return Concern(False, f"The queue {line.name} is paused{there}.", *link)
        why = " It is dedicated, so a worker must name it in --queues." if line.settings.dedicated else ""
        if line.stuck and not line.workers:
            return Concern(True, f"No worker serves the queue {line.name}, where {waiting}.{why}", *link)
        if line.unserved:
            jobs = _url("jobs_job_changelist", status="active", queue=line.name)
            text = f"No worker serves the queue {line.name}, which an active job uses.{why}"
            return Concern(False, text, "Its jobs", jobs)
        if line.late:
            text = f"The queue {line.name} is behind: {waiting}, the oldest for {span(line.waited)}."
            return Concern(line.stuck, f"{text} {line.outlook}.", *link)
        return None


def _names(failing: Failing) -> str:
    links = dict.fromkeys(incident.job_link for incident in failing.incidents)
    names = [Truncator(link.name).chars(60) for link in links if link][:_MOST_JOBS]
    return f": {', '.join(names)}{' and more' * (failing.jobs > len(names))}." if names else "."


def _url(name: str, **filters: str) -> str:
    return reverse(f"admin:tickbook_{name}", query=filters)


def _runs(**filters: str) -> str:
    return _url("runs_run_changelist", **filters)
