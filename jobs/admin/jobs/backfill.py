"""The backfill page. A dry run counts the runs first, and only the range that was counted can be queued."""

import re
from datetime import datetime
from functools import cached_property
from typing import Any

from django import forms
from django.http import HttpResponse

from jobs import operations
from jobs.admin.jobs.form.local_time import LocalTimeField, local_time_text
from jobs.admin.jobs.lookup import find_job
from jobs.models import Job
from jobs.scheduler.job_timing import zone_or_utc
from runs.admin.common.forms import ConsoleForm
from runs.admin.common.pages import FormPage
from runs.formats.humanize import format_count, format_time

_UTC_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


class BackfillForm(ConsoleForm):
    start = LocalTimeField(label="From")
    end = LocalTimeField(label="To")
    force = forms.BooleanField(
        label="Force: include times whose history was pruned, which may have run already", required=False
    )

    def __init__(self, job: Job, data: Any = None, **kwargs: Any) -> None:
        super().__init__(data, **kwargs)
        self.zone = zone_or_utc(job)

    def reword_error(self, path: str, message: str) -> str:
        """Return the message with its UTC times converted to the job's zone."""
        return _UTC_TIME.sub(lambda time: format_time(datetime.fromisoformat(time[0]), self.zone), message)


class BackfillPage(FormPage[BackfillForm]):
    @cached_property
    def job(self) -> Job:
        return find_job(self.user, self.kwargs["pk"])

    def get_form(self, data: Any) -> BackfillForm:
        end = local_time_text(self.caller.now.replace(microsecond=0), zone_or_utc(self.job))
        return BackfillForm(self.job, data, initial={"end": end})

    def save(self, form: BackfillForm) -> HttpResponse:
        # The confirm button sends back the values that were counted. If they differ, count again.
        values = " ".join(map(str, form.cleaned_data.values()))
        confirmed = self.request.POST.get("counted") == values
        count = operations.backfill(self.caller, self.job.pk, **form.cleaned_data, dry_run=not confirmed)
        if not confirmed:
            return self.render_form(form, count=count, counted=values)
        message = f"Queued {format_count(count, 'run')} to backfill {self.job.name}."
        return self.succeed(message, self.section.url("page", self.job.pk))

    def render_form(self, form: BackfillForm, count: int = 0, counted: str = "") -> HttpResponse:
        title = f"Backfill: {self.job.name}"
        return self.render("jobs/backfill", title, job=self.job, form=form, count=count, counted=counted)
