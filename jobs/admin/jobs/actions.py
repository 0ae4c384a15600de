"""What can be done to jobs, singly or in bulk."""

from datetime import datetime
from typing import Any

from django import forms
from django.urls import reverse
from django.utils.functional import lazy

from jobs import operations
from jobs.admin.alerts.team_defaults import TEST_QUEUED
from jobs.admin.jobs.form.local_time import LocalTimeField, local_time_text
from jobs.alerts import operations as alerts
from jobs.models import Job, JobStatus
from jobs.scheduler.timetable import zone_or_utc
from runs.access.callers import Caller
from runs.access.permissions import VIEW_RUN
from runs.admin.common.actions import Action, WarningText
from runs.admin.common.form_guards.snapshots import FormState, HiddenValue, sent_by_form
from runs.admin.common.forms import ConsoleForm
from runs.errors import Refused
from runs.formats.humanize import format_count


class JobAction(Action):
    home = "page"


class PauseForm(ConsoleForm):
    reason = forms.CharField(required=False, help_text="Shown on the job, and kept in its audit trail.")
    until = LocalTimeField(label="Resume by itself at", required=False)
    cancel_waiting = forms.BooleanField(label="Also cancel the runs that are waiting", required=False)


class PauseJobs(JobAction):
    slug, verb = "pause", "Pause"
    explanation = (
        "The schedule makes no more runs until the job is resumed. Missed and backfilled runs that wait are "
        "held until then. Running runs, retries and other waiting runs go on."
    )

    def state_of(self, row: Job) -> FormState:
        if "pk" not in self.kwargs:
            return {}  # a bulk pause overwrites nothing
        return {"Status": row.status, "Paused by": _paused_by(row), **_pause_of(row)}

    def form(self, rows: list[Job], data: Any) -> ConsoleForm:
        job, *others = rows
        form = PauseForm(data, initial=_pause_of(job) if "pk" in self.kwargs else None)
        zone = (
            job.timezone if all(other.timezone == job.timezone for other in others) else "each job's own zone"
        )
        form.fields["until"].help_text = f"In {zone}. Empty to stay paused until someone resumes it."
        if "pk" not in self.kwargs:
            self.explanation += " Jobs that are paused already keep the pause that they have."
        elif job.status == JobStatus.PAUSED:
            by = f" by {actor}" if (actor := _paused_by(job)) else ""
            self.verb = "Change the pause"
            self.explanation = f"This job is already paused{by}. What you save replaces that reason and end."
        return form

    def perform(self, caller: Caller, row: Job, answers: dict[str, Any]) -> str:
        if "pk" in self.kwargs:
            # A form has shown the pause that it replaces, and has been checked to be fresh.
            job: Job | None = operations.pause(caller, row.pk, **answers, replace=sent_by_form(self.request))
        else:
            job = operations.pause_unless_paused(caller, row.pk, **answers)
        if job is None:
            return WarningText("already paused, so left unchanged.")
        if job.status != JobStatus.PAUSED:
            return WarningText("not paused, as nothing is left to fire.")
        return "the pause is changed." if row.status == JobStatus.PAUSED else "paused."


def _pause_of(job: Job) -> dict[str, str]:
    return {"reason": job.pause_reason, "until": local_time_text(job.paused_until, zone_or_utc(job))}


def _paused_by(job: Job) -> str:
    return operations.paused_by(job) if job.status == JobStatus.PAUSED else ""


class ResumeForm(ConsoleForm):
    backfill = forms.BooleanField(label="Also run the fire times that fell in the pause", required=False)


class ResumeJobs(JobAction):
    slug, verb = "resume", "Resume"
    explanation = (
        "A job goes on from its next future fire time. "
        "A one-time job whose time passed in the pause follows its policy for missed runs."
    )

    def state_of(self, row: Job) -> FormState:
        reason, until = _pause_of(row).values()
        return {
            "Status": row.status,
            "Paused by": _paused_by(row),
            "Reason": reason,
            "End of the pause": until,
        }

    def form(self, rows: list[Job], data: Any) -> ConsoleForm:
        form = ResumeForm(data)
        # Counted only if the form is shown.
        form.fields["backfill"].help_text = lazy(_backfill_in_words, str)(rows, self.caller.now)
        return form

    def perform(self, caller: Caller, row: Job, answers: dict[str, Any]) -> str:
        operations.resume(caller, row.pk, **answers)
        return "resumed." if row.status == JobStatus.PAUSED else WarningText("not paused, so left unchanged.")


def _backfill_in_words(jobs: list[Job], now: datetime) -> str:
    count = 0
    for job in jobs:
        try:
            count += operations.count_pause_backfill(job, now)
        except Refused as refusal:
            return f"{job} cannot be backfilled here. {' '.join(message for _, message in refusal.flat())}"
        if count > operations.MAX_BACKFILL_RUNS:
            return f"That is more than {operations.MAX_BACKFILL_RUNS:,} runs."
    return f"That is {format_count(count, 'run')} so far." if count else "There are none so far."


class FinalAction(JobAction):
    """An action that cannot be undone. It is refused if the job was edited after the page was opened."""

    dangerous = True

    def state_of(self, row: Job) -> FormState:
        return {"Its definition": HiddenValue(row.version)}


class CancelJobs(FinalAction):
    slug, verb = "cancel", "Cancel"
    explanation = (
        "This ends the schedule for good; to stop it for a while, pause it. Waiting runs are cancelled. "
        "Running ones finish, but are not retried. The history stays."
    )

    def perform(self, caller: Caller, row: Job, answers: dict[str, Any]) -> str:
        operations.cancel(caller, row.pk)
        return "cancelled."


class RunForm(ConsoleForm):
    scheduled_for = LocalTimeField(
        label="For the fire time",
        required=False,
        help_text="What the target is told, in the job's zone. Empty for now. It runs at once either way.",
    )


class RunJobs(JobAction):
    slug, verb = "run", "Run now"
    explanation = "Each job gets one extra run, under its overlap policy. Its schedule does not move."
    again: int | None = None  # the new run, when it stands for an earlier fire time

    def form(self, rows: list[Job], data: Any) -> ConsoleForm:
        return RunForm(data)

    def perform(self, caller: Caller, row: Job, answers: dict[str, Any]) -> str:
        time = answers["scheduled_for"]
        run, _ = operations.run_now(caller, row.pk, scheduled_for=time)
        self.again = run.pk if time else None
        if run.reason:
            return WarningText(f"the run was {run.status}. {run.get_reason_display()}.")
        return "a run is queued."

    def way_back(self) -> str:
        if self.again and "pk" in self.kwargs and self.user.has_perm(VIEW_RUN):
            return reverse("admin:tickbook_runs_run_change", args=[self.again])
        return super().way_back()


class DismissIncidents(JobAction):
    slug, verb = "dismiss", "Dismiss"
    explanation = (
        "The job leaves the list of failing jobs, and no alert says that it recovered. "
        "Its next failed or late run opens a new incident, and alerts again."
    )

    def perform(self, caller: Caller, row: Job, answers: dict[str, Any]) -> str:
        alerts.dismiss(caller, row.pk)
        return "its incidents are dismissed."


class SendTestAlert(JobAction):
    slug, verb = "test_alert", "Send a test alert"
    explanation = "Each address that is told of this job's troubles gets a message, marked as a test."

    def perform(self, caller: Caller, row: Job, answers: dict[str, Any]) -> str:
        alerts.send_test(caller, row.team.name, row.pk)
        return TEST_QUEUED


class DeleteJob(FinalAction):
    needs = "delete"
    slug, verb = "delete", "Delete"
    explanation = (
        "This removes the job with all its runs, their output and its audit trail, and cannot be undone. "
        "To keep the history, cancel the job."
    )
    deleted = False

    def perform(self, caller: Caller, row: Job, answers: dict[str, Any]) -> str:
        operations.delete(caller, row.pk)
        self.deleted = True
        return "deleted."

    def way_back(self) -> str:
        return self.section.url("changelist") if self.deleted else super().way_back()
