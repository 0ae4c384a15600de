"""Backfill in two steps: a dry run counts, and only the range that was counted can be run."""

import re
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs import operations
from jobs.admin.jobs.form.local_time import LocalTimeField, local_time_text
from jobs.admin.jobs.lookup import find_job
from jobs.models import Job
from jobs.scheduler.timetable import zone_or_utc
from runs.admin.common.forms import ConsoleForm
from runs.admin.common.pages import Page
from runs.errors import Refused
from runs.formats.humanize import format_count, format_time

_IN_UTC = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


class BackfillForm(ConsoleForm):
    start = LocalTimeField(label="From")
    end = LocalTimeField(label="To")
    force = forms.BooleanField(
        label="Force: include times whose history was pruned, which may have run already", required=False
    )

    def __init__(self, job: Job, data: Any = None, **kwargs: Any) -> None:
        super().__init__(data, **kwargs)
        self.zone = zone_or_utc(job)

    def describe(self, path: str, message: str) -> str:
        return _IN_UTC.sub(lambda time: format_time(datetime.fromisoformat(time[0]), self.zone), message)


class BackfillPage(Page):
    needs = "change"

    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        end = local_time_text(self.caller.now.replace(microsecond=0), zone_or_utc(job))
        return self._show(job, BackfillForm(job, initial={"end": end}))

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        form = BackfillForm(job, request.POST)
        if not form.is_valid():
            return self._show(job, form)
        asked = " ".join(map(str, form.cleaned_data.values()))
        confirmed = request.POST.get("counted") == asked
        try:
            count = operations.backfill(self.caller, pk, **form.cleaned_data, dry_run=not confirmed)
        except Refused as refusal:
            form.show_refusal(refusal)
            return self._show(job, form)
        if not confirmed:
            return self._show(job, form, count, asked)
        messages.success(request, f"Queued {format_count(count, 'run')} to backfill {job.name}.")
        return redirect(self.section.url("page", pk))

    def _show(self, job: Job, form: BackfillForm, count: int = 0, asked: str = "") -> HttpResponse:
        return self.show(
            "jobs/backfill", f"Backfill: {job.name}", job=job, form=form, count=count, counted=asked
        )
