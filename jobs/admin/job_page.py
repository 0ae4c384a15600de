"""One job: what it is, where it stands, and what it has done."""

import secrets

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from jobs.admin.alerts.words import audience
from jobs.admin.durations import durations
from jobs.admin.forms.policies import policy_facts
from jobs.admin.lookup import find_job
from jobs.admin.trail import entries
from jobs.admin.words import Outlook, outlook, schedules_in_words
from jobs.alerts.operations import rules_of
from jobs.explaining.wording import zone_or_utc
from jobs.models import Alert, Dependency, Event, Job, JobStatus
from jobs.schedules import ScheduleError
from runs import targets, waiting
from runs.admin.pages import Page
from runs.admin.run_list import listed_runs
from runs.admin.target_facts import target_facts
from runs.models import Incident
from runs.paging import newest_first

_LATEST_RUNS = 10
_LATEST_EVENTS = 5
_LATEST_ALERTS = 4
_NEIGHBOURS = 50


class JobPage(Page):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        events = list(newest_first(Event.objects.all(), pk)[: _LATEST_EVENTS + 1])
        return self.show(
            "jobs/page",
            job.name,
            job=job,
            zone=zone_or_utc(job),
            words=schedules_in_words([job])[job.pk],
            outlook=self._outlook(job),
            summary=job.target and targets.summary(job.target),
            target=target_facts(job.target),
            policies=policy_facts(job),
            runs=newest_first(listed_runs(), pk)[:_LATEST_RUNS],
            durations=durations(pk, zone_or_utc(job)),
            holdup=waiting.standstill(job.queue, self.caller.now) if job.status == JobStatus.ACTIVE else "",
            incidents=Incident.objects.filter(job_id=pk).order_by("trouble"),
            audience=audience(rules_of(job)),
            alerts=newest_first(Alert.objects.all(), pk)[:_LATEST_ALERTS],
            upstream=_neighbours(job.upstream_edges.all(), "upstream"),
            downstream=_neighbours(job.downstream_edges.all(), "downstream"),
            entries=entries(events[:_LATEST_EVENTS], zone_or_utc(job)),
            more_events=len(events) > _LATEST_EVENTS,
            request_key=secrets.token_hex(16),
        )

    def _outlook(self, job: Job) -> Outlook | None:
        if job.dependent or job.status != JobStatus.ACTIVE:
            return None
        try:
            return outlook(job, self.caller.now)
        except ScheduleError:
            return None  # The schedule's words give the cause.


def _neighbours(edges: QuerySet[Dependency], end: str) -> dict[str, object]:
    columns = (f"{end}_id", f"{end}__name", f"{end}__status", "success_key")
    found = list(edges.values_list(*columns)[: _NEIGHBOURS + 1])
    return {"jobs": sorted(found[:_NEIGHBOURS]), "more": len(found) > _NEIGHBOURS}
