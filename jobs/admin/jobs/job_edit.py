"""The pages that add and edit a job. The form itself is in `jobs.admin.jobs.form`."""

from functools import cached_property
from typing import Any

from django.http import HttpResponse

from jobs import operations
from jobs.admin.jobs.form.job_form import JobForm
from jobs.admin.jobs.lookup import find_job
from jobs.models import Job
from jobs.operations.dependencies import lock_graphs
from runs.admin.common.form_guards.snapshots import FormState, initial_values
from runs.admin.common.pages import FormPage
from runs.db.transactions import lock


class AddJob(FormPage[JobForm]):
    permission_verb = "add"

    def get_form(self, data: Any) -> JobForm:
        form = JobForm(self.user, None, data)
        if not form.is_bound:
            if upstream := self.request.GET.get("after"):
                form.initial.update(schedule="after", depends_on=upstream)
            if team := self.request.GET.get("team"):
                form.initial["team"] = team
        return form

    def save(self, form: JobForm) -> HttpResponse:
        job = operations.create(self.caller, form.definition())
        return self.succeed(f"Added {job.name}.", self.section.url("page", job.pk))

    def render_form(self, form: JobForm) -> HttpResponse:
        return self.render("jobs/form", "Add a job", form=form)


class EditJob(FormPage[JobForm]):
    @cached_property
    def job(self) -> Job:
        return find_job(self.user, self.kwargs["pk"])

    def state(self) -> FormState:
        # This runs before the lock and again after it, so it must not use the cached job.
        return initial_values(JobForm(self.user, find_job(self.user, self.kwargs["pk"])))

    def lock(self) -> None:
        job = Job.objects.filter(pk=self.kwargs["pk"])
        if self.request.POST.get("depends_on"):  # `operations.edit` takes its locks in this order.
            lock_graphs(job.values_list("team_id", flat=True))
        lock(job.values_list("pk"))

    def get_form(self, data: Any) -> JobForm:
        return JobForm(self.user, self.job, data)

    def save(self, form: JobForm) -> HttpResponse:
        saved = operations.edit(self.caller, self.job.pk, form.definition())
        message = "Nothing was changed." if saved.version == self.job.version else f"Saved {saved}."
        return self.succeed(message, self.section.url("page", saved.pk))

    def render_form(self, form: JobForm) -> HttpResponse:
        return self.render("jobs/form", f"Edit: {self.job.name}", form=form, job=self.job)
