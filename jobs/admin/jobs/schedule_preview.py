"""The HTML fragment that previews a schedule while it is typed into the job form."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs import definitions
from jobs.admin.jobs.form.schedule import ScheduleForm
from jobs.admin.jobs.lookup import find_job
from jobs.admin.jobs.schedule_display import describe_upstreams, upcoming
from jobs.models import Job
from jobs.operations import dependencies
from jobs.scheduler.timetable import zone_or_utc
from runs.admin.common.pages import Page
from runs.errors import Refused

_PLACEHOLDER_JOB = {"name": "preview", "target": {"type": "http", "url": "https://example.com/"}}


class SchedulePreview(Page):
    post_is_read_only = True

    def post(self, request: HttpRequest) -> HttpResponse:
        form = ScheduleForm(request.POST)
        context = {}
        if form.is_valid():
            try:
                context = self._preview(definitions.parse(_PLACEHOLDER_JOB | form.schedule_definition()))
            except Refused as refusal:
                form.show_refusal(refusal)
        errors = [error for field in form.errors.as_data().values() for error in field]
        problems = [message for error in errors if error.code != "required" for message in error]
        return render(request, "tickbook/jobs/schedule_preview.html", context | {"problems": problems})

    def _preview(self, definition: definitions.Definition) -> dict[str, Any]:
        job_id = self.request.POST.get("job", "")
        edited = find_job(self.user, int(job_id)) if job_id.isdecimal() and len(job_id) < 19 else None
        if references := definition["depends_on"]:
            return {"description": describe_upstreams(self._upstream_names(references, edited), limit=20)}
        now = self.caller.now
        # An interval's grid is anchored to the job's creation.
        job = Job(created_at=edited.created_at if edited else now, **definitions.to_columns(definition))
        with definitions.schedule_errors():
            ahead = upcoming(job, now)
        zone = zone_or_utc(job)
        return {"description": ahead.description, "upcoming": ahead, "job": job, "zone": zone, "now": now}

    def _upstream_names(self, references: list[int | str], edited: Job | None) -> list[str]:
        name = self.request.POST.get("team", "").replace("\0", "").strip()
        team_id = edited.team_id if edited else self.caller.team(name or None).pk
        upstream = Job.objects.filter(pk__in=dependencies.resolve_upstream_ids(team_id, references) or [])
        return list(upstream.order_by("pk").values_list("name", flat=True))
