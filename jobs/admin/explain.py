"""Why a job did or did not run at an instant."""

from django.http import HttpRequest, HttpResponse

from jobs import explaining
from jobs.admin.forms.times import LocalTimeField, local_text
from jobs.admin.lookup import find_job
from jobs.explaining.wording import zone_or_utc
from runs.admin.forms import ConsoleForm
from runs.admin.pages import Page
from runs.errors import Refused

# The badge whose colour a verdict borrows, where it has none of its own.
_TONES: dict[str, str] = {explaining.Verdict.OVERDUE: "failed", explaining.Verdict.UPCOMING: "running"}


class ExplainForm(ConsoleForm):
    at = LocalTimeField(label="Time")


class ExplainPage(Page):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        zone, answer = zone_or_utc(job), None
        form = ExplainForm({"at": request.GET["at"]} if "at" in request.GET else None)
        if form.is_valid():
            given = form.cleaned_data["at"]
            try:
                answer = explaining.explain(self.caller, job, given)
            except Refused as refusal:
                form.show_refusal(refusal)
            else:  # A link gives UTC, but the field is read in the job's zone.
                form = ExplainForm({"at": local_text(given, zone) if given.tzinfo else given.isoformat()})
        form.fields["at"].help_text = f"In {job.timezone}. It may be past or future."
        return self.show(
            "jobs/explain",
            "Explain a time",
            job=job,
            zone=zone,
            form=form,
            answer=answer,
            tone=answer and _TONES.get(answer.verdict, answer.verdict),
            verdict=answer and answer.verdict.replace("_", " ").capitalize(),
            fire_time=answer and local_text(answer.at, zone),
            asked=form.is_valid() and form.cleaned_data["at"],
        )
