"""Adding a job, and editing one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs import operations
from jobs.admin.jobs.form import JobForm
from jobs.admin.jobs.lookup import find_job
from jobs.models import Job
from jobs.operations.dependencies import lock_graphs
from runs.admin.common.form_guards.snapshots import FormState, initial_values
from runs.admin.common.pages import Page
from runs.db.transactions import lock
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

    def state(self) -> FormState:
        return initial_values(JobForm(self.user, find_job(self.user, self.kwargs["pk"])))

    def lock(self) -> None:
        job = Job.objects.filter(pk=self.kwargs["pk"])
        if self.request.POST.get("depends_on"):  # in the order in which `operations.edit` locks
            lock_graphs(job.values_list("team_id", flat=True))
        lock(job.values_list("pk"))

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
            return self._show(job, form)
        messages.success(
            request, "Nothing was changed." if saved.version == job.version else f"Saved {saved}."
        )
        return redirect(self.section.url("page", pk))

    def _show(self, job: Job, form: JobForm) -> HttpResponse:
        return self.show("jobs/form", f"Edit: {job.name}", form=form, job=job)
