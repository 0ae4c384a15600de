"""Adding a job, and editing one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs import operations
from jobs.admin.forms import JobForm
from jobs.admin.lookup import find_job
from jobs.models import Job
from runs.admin.pages import Page
from runs.errors import Refused


class AddJob(Page):
    needs = "add"

    def get(self, request: HttpRequest) -> HttpResponse:
        form = JobForm(self.user, None)
        if upstream := request.GET.get("after"):
            form.initial.update(schedule="after", depends_on=upstream)
        if team := request.GET.get("team"):
            form.initial["team"] = team
        return self.show("jobs/form", "Add a job", form=form)

    def post(self, request: HttpRequest) -> HttpResponse:
        form = JobForm(self.user, None, request.POST)
        if form.is_valid():
            try:
                job = operations.create(self.caller, form.definition())
            except Refused as refusal:
                form.show_refusal(refusal)
            else:
                messages.success(request, f"Added {job.name}.")
                return redirect(self.section.url("page", job.pk))
        return self.show("jobs/form", "Add a job", form=form)


class EditJob(Page):
    needs = "change"

    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        return self._show(job, JobForm(self.user, job))

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        form = JobForm(self.user, job, request.POST)
        if not form.is_valid():
            return self._show(job, form)
        try:
            saved = operations.edit(self.caller, pk, form.definition())
        except Refused as refusal:
            form.show_refusal(refusal)
            return self._show(job, form, stale="version" in refusal.errors)
        messages.success(
            request, "Nothing was changed." if saved.version == job.version else f"Saved {saved}."
        )
        return redirect(self.section.url("page", pk))

    def _show(self, job: Job, form: JobForm, stale: bool = False) -> HttpResponse:
        return self.show("jobs/form", f"Edit: {job.name}", form=form, job=job, stale=stale)
