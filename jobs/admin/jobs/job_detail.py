"""The page of one job: its definition, its status and its recent history."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from jobs.admin.alerts.rule_display import summarize_rules
from jobs.admin.jobs.audit_trail import audit_rows
from jobs.admin.jobs.duration_chart import duration_chart
from jobs.admin.jobs.explain import ExplainForm
from jobs.admin.jobs.lookup import find_job, open_incidents
from jobs.admin.jobs.schedule_display import Upcoming, describe_schedules, upcoming
from jobs.alerts.operations import effective_rules
from jobs.definitions import describe_policies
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
_MAX_LINKED_JOBS = 50


class JobDetail(Page):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job, now = find_job(self.user, pk), self.caller.now
        zone = zone_or_utc(job)
        runs = add_status_notes(list(newest_first(runs_for_table(), pk)[:_LATEST_RUNS]), now)
        incidents = Incident.objects.filter(job_id=pk).order_by("trouble")
        events = list(newest_first(AuditEvent.objects.all(), pk)[: _LATEST_EVENTS + 1])
        return self.render(
            "jobs/detail",
            job.name,
            job=job,
            zone=zone,
            schedule_text=describe_schedules([job])[job.pk],
            upcoming=self._upcoming(job),
            target_summary=job.target and targets.summarize(job.target),
            target_rows=target_rows(job.target and redact_target(job.target)),
            policies=describe_policies(job),
            runs=runs,
            blocking_run=_blocking_run(pk, runs, incidents),
            explain_form=ExplainForm(job, job.last_scheduled_at or now.replace(microsecond=0)),
            durations=duration_chart(pk, zone),
            warnings=list(_warnings(job, now)) if job.status == JobStatus.ACTIVE else [],
            incidents=incidents,
            alert_rules=summarize_rules(effective_rules(job)),
            alerts=newest_first(Alert.objects.all(), pk)[:_LATEST_ALERTS],
            upstream=_linked_jobs(job.upstream_edges.all(), "upstream"),
            downstream=_linked_jobs(job.downstream_edges.all(), "downstream"),
            audit=audit_rows(events[:_LATEST_EVENTS], zone),
            more_events=len(events) > _LATEST_EVENTS,
        )

    def _upcoming(self, job: Job) -> Upcoming | None:
        if job.dependent or job.status != JobStatus.ACTIVE:
            return None
        try:
            return upcoming(job, self.caller.now)
        except ScheduleError:
            return None  # The schedule's description gives the cause.


def _warnings(job: Job, now: datetime) -> Iterator[str]:
    if not presence.live(now).filter(role=ProcessRole.SCHEDULER).exists():
        yield "No scheduler is running, so this job will not fire. Start one with “run_scheduler”."
    if stalled := wait_reasons.explain_stalled_queue(job.queue, now):
        yield stalled


def _blocking_run(job_id: int, latest: Sequence[Run], incidents: Iterable[Incident]) -> Run | None:
    """Return the run that the latest runs wait for or were skipped for, unless an incident names it."""
    # first() would order by id, and PostgreSQL could then choose the primary key's index.
    holder = next(iter(runs_for_table().filter(job_id=job_id, has_turn=True)), None)
    if holder is None or holder.finished_at or any(each.run_id == holder.pk for each in incidents):
        return None
    later = (run for run in latest if run.pk > holder.pk)
    return holder if any(run.stage == Stage.HELD or run.reason == Reason.OVERLAP for run in later) else None


def _linked_jobs(edges: QuerySet[Dependency], end: str) -> dict[str, object]:
    """Return the jobs at the "upstream" or "downstream" end of the edges, for `jobs/linked_jobs.html`."""
    columns = (f"{end}_id", f"{end}__name", f"{end}__status", "success_key")
    found = list(edges.values_list(*columns)[: _MAX_LINKED_JOBS + 1])
    incidents = open_incidents([pk for pk, *_ in found])
    jobs = [(*job, incidents.get(job[0])) for job in sorted(found[:_MAX_LINKED_JOBS])]
    return {"jobs": jobs, "more": len(found) > _MAX_LINKED_JOBS}
