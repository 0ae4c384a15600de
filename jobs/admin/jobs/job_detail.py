"""One job: what it is, where it stands, and what it has done."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from jobs.admin.alerts.rule_display import audience
from jobs.admin.jobs.audit_trail import entries
from jobs.admin.jobs.duration_chart import durations
from jobs.admin.jobs.explain import ExplainForm
from jobs.admin.jobs.form.policies import policy_facts
from jobs.admin.jobs.lookup import find_job, troubles_of
from jobs.admin.jobs.schedule_display import Outlook, outlook, schedules_in_words
from jobs.alerts.operations import effective_rules
from jobs.models import Alert, AuditEvent, Dependency, Job, JobStatus
from jobs.scheduler.timetable import zone_or_utc
from jobs.schedules import ScheduleError
from runs import targets
from runs.admin.common.pages import Page
from runs.admin.common.target_display import target_rows
from runs.admin.runs.run_list import add_status_notes, runs_for_table
from runs.db.paging import newest_first
from runs.loop import presence
from runs.models import Incident, Run
from runs.models.states import ProcessRole, Reason, Stage
from runs.queue import wait_reasons
from runs.targets.redaction import redact_target

_LATEST_RUNS = 10
_LATEST_EVENTS = 5
_LATEST_ALERTS = 4
_NEIGHBOURS = 50


class JobDetail(Page):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job, now = find_job(self.user, pk), self.caller.now
        zone = zone_or_utc(job)
        runs = add_status_notes(list(newest_first(runs_for_table(), pk)[:_LATEST_RUNS]), now)
        incidents = Incident.objects.filter(job_id=pk).order_by("trouble")
        events = list(newest_first(AuditEvent.objects.all(), pk)[: _LATEST_EVENTS + 1])
        return self.show(
            "jobs/page",
            job.name,
            job=job,
            zone=zone,
            words=schedules_in_words([job])[job.pk],
            outlook=self._outlook(job),
            summary=job.target and targets.summarize(job.target),
            target=target_rows(job.target and redact_target(job.target)),
            policies=policy_facts(job),
            runs=runs,
            in_the_way=_in_the_way(pk, runs, incidents),
            question=ExplainForm(job, job.last_scheduled_at or now.replace(microsecond=0)),
            durations=durations(pk, zone),
            holdups=list(_holdups(job, now)) if job.status == JobStatus.ACTIVE else [],
            incidents=incidents,
            audience=audience(effective_rules(job)),
            alerts=newest_first(Alert.objects.all(), pk)[:_LATEST_ALERTS],
            upstream=_neighbours(job.upstream_edges.all(), "upstream"),
            downstream=_neighbours(job.downstream_edges.all(), "downstream"),
            entries=entries(events[:_LATEST_EVENTS], zone),
            more_events=len(events) > _LATEST_EVENTS,
        )

    def _outlook(self, job: Job) -> Outlook | None:
        if job.dependent or job.status != JobStatus.ACTIVE:
            return None
        try:
            return outlook(job, self.caller.now)
        except ScheduleError:
            return None  # The schedule's words give the cause.


def _holdups(job: Job, now: datetime) -> Iterator[str]:
    if not presence.live(now).filter(role=ProcessRole.SCHEDULER).exists():
        yield "No scheduler is alive to fire this job: start one with “run_scheduler”."
    if standstill := wait_reasons.explain_stalled_queue(job.queue, now):
        yield standstill


def _in_the_way(job_id: int, latest: Sequence[Run], incidents: Iterable[Incident]) -> Run | None:
    """The run, however old, that some of the latest wait for or were skipped for, if no incident names it."""
    holder = next(iter(runs_for_table().filter(job_id=job_id, has_turn=True)), None)
    if holder is None or holder.finished_at or any(each.run_id == holder.pk for each in incidents):
        return None
    later = (run for run in latest if run.pk > holder.pk)
    return holder if any(run.stage == Stage.HELD or run.reason == Reason.OVERLAP for run in later) else None


def _neighbours(edges: QuerySet[Dependency], end: str) -> dict[str, object]:
    columns = (f"{end}_id", f"{end}__name", f"{end}__status", "success_key")
    found = list(edges.values_list(*columns)[: _NEIGHBOURS + 1])
    trouble = troubles_of([pk for pk, *_ in found])
    jobs = [(*job, trouble.get(job[0])) for job in sorted(found[:_NEIGHBOURS])]
    return {"jobs": jobs, "more": len(found) > _NEIGHBOURS}
