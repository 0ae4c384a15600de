"""Findings open and close incidents. Only that makes an alert, so a job that keeps failing is told of once.

A finding is deleted, and its alerts are stored, in one transaction under the job's lock.
"""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q, Subquery

from jobs.alerts.rules import AlertRules, rules_by_job
from jobs.models import Alert, AlertEvent, CatchUpRange, Channel, Job, JobStatus
from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available
from runs.formats.humanize import format_count, span
from runs.loop import presence
from runs.models import AlertSignal, Incident, Run
from runs.models.run import UNFINISHED
from runs.models.states import Lane, Stage, Status, Trigger, Trouble
from runs.queue import idempotency_keys

_JOB_FIELDS = ("id", "team_id", "name", "status", "queue", "alerts_json")
_INCIDENT_FIELDS = ("job_id", "team_id", "trouble", "opened_at", "count", "last_at", "run_id", "cause")


def update_incidents(now: datetime, limit: int = 500) -> int:
    """Act on the findings of up to `limit` jobs, each job's in order. Returns how many findings."""
    job_ids = set(AlertSignal.objects.order_by("id").values_list("job_id", flat=True)[:limit])
    if not job_ids:
        return 0
    with bounded_atomic():
        wanted = Job.objects.filter(bulk.IdIn("id", job_ids))
        jobs = {job.id: job for job in lock_available(wanted.values_list(*_JOB_FIELDS, named=True))}
        busy = set(wanted.values_list("id", flat=True)) - jobs.keys()
        findings = lock_available(
            AlertSignal.objects.filter(bulk.IdIn("job_id", job_ids - busy)).order_by("id"), 4 * limit
        )
        book = _Book(jobs, findings, now)
        for finding in findings:
            if (job := jobs.get(finding.job_id)) and job.status != JobStatus.CANCELLED:
                (book.note_trouble if finding.trouble else book.note_success)(job, finding)
        book.save()
        bulk.delete(AlertSignal, "id", [finding.pk for finding in findings])
    return len(findings)


class _Book:
    def __init__(self, jobs: dict[int, Any], findings: list[AlertSignal], now: datetime) -> None:
        self.now, self.rules = now, rules_by_job(jobs.values())
        self.stored = list(Incident.objects.filter(bulk.IdIn("job_id", jobs)))
        self.open: dict[int, dict[str, Incident]] = defaultdict(dict)
        for incident in self.stored:
            self.open[incident.job_id][incident.trouble] = incident
        runs = Run.objects.filter(idempotency_key__in={finding.idempotency_key for finding in findings})
        self.run_ids: dict[Any, int] = dict(runs.values_list("idempotency_key", "id"))
        self.behind = _behind({finding.job_id for finding in findings if not finding.trouble})
        self.workers = presence.count_workers({job.queue for job in jobs.values()}, now)
        self.alerts: list[dict[str, Any]] = []

    def note_trouble(self, job: Any, finding: AlertSignal) -> None:
        missed, cause = finding.trouble == Trouble.MISSED, finding.cause
        if missed and not self.workers[job.queue]:
            cause += f" No live worker serves the queue {job.queue}."
        if not (incident := self.open[job.id].get(finding.trouble)):
            incident = self.open[job.id][finding.trouble] = Incident(
                job_id=job.id, team_id=job.team_id, trouble=finding.trouble, opened_at=finding.at, count=0
            )
            if finding.trouble in self.rules[job.id]["on"]:
                more = f" That affects {finding.times:,} fire times." if finding.times > 1 else ""
                self._tell(job, finding, finding.trouble, cause + more)
        incident.count = max(1, incident.count + finding.times)
        incident.last_at, incident.cause = finding.at, cause
        incident.run_id = self.run_ids.get(finding.idempotency_key)

    def note_success(self, job: Any, finding: AlertSignal) -> None:
        # While missed runs are left, one success is no recovery, or a slow fleet would flap with each run.
        over = [
            trouble for trouble in self.open[job.id] if trouble == Trouble.FAILED or job.id not in self.behind
        ]
        closed = [self.open[job.id].pop(trouble) for trouble in sorted(over)]
        events = self.rules[job.id]["on"]
        told = [each for each in closed if each.trouble in events or len(events) == 1]
        if told and AlertEvent.RECOVERED in events:
            since = min(incident.opened_at for incident in told)
            what = " and ".join(map(_in_words, told))
            detail = f"A run succeeded, after {what} in {span(finding.at - since)}."
            self._tell(job, finding, AlertEvent.RECOVERED, detail)

    def save(self) -> None:
        left = [incident for incidents in self.open.values() for incident in incidents.values()]
        rows = [(each.pk, {name: getattr(each, name) for name in _INCIDENT_FIELDS}) for each in left]
        bulk.delete(Incident, "id", {each.pk for each in self.stored} - {each.pk for each in left})
        bulk.update(Incident, [{"id": pk, **row} for pk, row in rows if pk])
        bulk.insert(Incident, [row for pk, row in rows if not pk])
        bulk.insert(Alert, self.alerts)

    def _tell(self, job: Any, finding: AlertSignal, event: str, detail: str) -> None:
        about = {
            "team_id": job.team_id,
            "job_id": job.id,
            "job_name": job.name,
            "run_id": self.run_ids.get(finding.idempotency_key),
            "scheduled_for": finding.scheduled_for,
            "event": event,
            "detail": detail,
        }
        self.alerts += alert_rows(about, self.rules[job.id], self.now)


def alert_rows(about: dict[str, Any], rules: AlertRules, now: datetime) -> list[dict[str, Any]]:
    """An Alert's row for each address in the rules."""
    return [
        about
        | {
            "channel": channel,
            "address": address,
            "key": idempotency_keys.generate(now),
            "created_at": now,
            "due_at": now,
        }
        for channel, addresses in ((Channel.EMAIL, rules["emails"]), (Channel.WEBHOOK, rules["webhooks"]))
        for address in addresses
    ]


def _behind(job_ids: set[int]) -> set[int]:
    """Those of the jobs that still have runs to catch up that were missed, or reported as overdue."""
    reported = Q(trigger=Trigger.SCHEDULE) | Q(overdue_at=None)
    catching_up = Run.objects.filter(job_id=OuterRef("id"), lane=Lane.CATCH_UP)
    holder = catching_up.filter(reported, has_turn=True)
    under_way = Exists(holder.filter(status__in=[Status.WAITING, Status.RUNNING]))
    # A long backfill may be among the held runs, so look only at the oldest and the newest of them.
    held = catching_up.filter(UNFINISHED, stage=Stage.HELD).values("trigger")
    jobs = Job.objects.filter(bulk.IdIn("id", job_ids)).alias(
        oldest=Subquery(held.order_by("scheduled_for", "id")[:1]),
        newest=Subquery(held.order_by("-scheduled_for", "-id")[:1]),
    )
    about_to_pass = Exists(holder) & Q(oldest__isnull=False)
    missed = Q(oldest=Trigger.SCHEDULE) | Q(newest=Trigger.SCHEDULE) | under_way | about_to_pass
    owed = missed | Exists(CatchUpRange.objects.filter(job_id=OuterRef("id")))
    return set(jobs.filter(owed).values_list("id", flat=True))


def _in_words(incident: Incident) -> str:
    what = "failed run" if incident.trouble == Trouble.FAILED else "late or missed run"
    return format_count(incident.count, what)
