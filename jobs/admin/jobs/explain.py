"""The page that explains why a job did or did not run at a given time."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs import explaining
from jobs.admin.jobs.form.local_time import LocalTimeField, local_time_text
from jobs.admin.jobs.lookup import find_job
from jobs.models import Job
from jobs.scheduler.job_timing import zone_or_utc
from runs.admin.common.forms import ConsoleForm
from runs.admin.common.pages import Page
from runs.errors import Refused


class ExplainForm(ConsoleForm):
    at = LocalTimeField(label="Time to explain")

    def __init__(self, job: Job, suggested: datetime | None = None, *, given: str | None = None) -> None:
        initial = {"at": local_time_text(suggested, zone_or_utc(job))}
        super().__init__(None if given is None else {"at": given}, initial=initial)
        self.fields["at"].help_text = f"In {job.timezone}. It may be past or future."


class ExplainPage(Page):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        zone, given, answer = zone_or_utc(job), None, None
        form = ExplainForm(job, given=request.GET.get("at"))
        if form.is_valid():
            given = form.cleaned_data["at"]
            try:
                answer = explaining.explain(self.caller, job, given)
            except Refused as refusal:
                form.show_refusal(refusal)
            else:  # A link gives UTC, but the field is read in the job's zone.
                local_text = local_time_text(given, zone) if given.tzinfo else given.isoformat()
                form = ExplainForm(job, given=local_text)
        times = {"requested_time": given, "fire_time": answer and local_time_text(answer.at, zone)}
        context: dict[str, Any] = {"job": job, "zone": zone, "form": form, "answer": answer, **times}
        return self.render("jobs/explain", "Explain a time", **context)
