"""The list of jobs."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from jobs.admin.jobs.lookup import open_incidents
from jobs.admin.jobs.schedule_display import describe_schedules
from jobs.definitions.search import finder
from jobs.models import Job, JobStatus
from jobs.models.definition import ScheduleKind
from jobs.scheduler.job_timing import zone_or_utc
from runs import targets
from runs.access.permissions import VIEW_RUN
from runs.admin.common.pages import Page
from runs.admin.common.pagination import FilterForm, choice_filter
from runs.db import queries
from runs.models import Run
from runs.models.states import Kind

_RECENT_RUNS = 10


class JobFilters(FilterForm):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=200,
        widget=forms.SearchInput({"placeholder": "Start of a name or key"}),
    )
    status = choice_filter(JobStatus.choices)
    schedule = choice_filter(ScheduleKind.choices)
    target = choice_filter(Kind.choices)
    queue = forms.CharField(required=False)
    team = forms.CharField(required=False)

    def clean(self) -> dict[str, Any]:
        return self.cleaned_data | {"search": self.cleaned_data.get("q")}  # `finder` takes the API's name.


class JobList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = JobFilters(request.GET)
        listing = filters.search(request, Job.objects.select_related("team"), finder)
        ids = [job.pk for job in listing.rows]
        schedules, incidents = describe_schedules(listing.rows), open_incidents(ids)
        recent = recent_runs_by_job(ids) if self.user.has_perm(VIEW_RUN) else {}
        for job in listing.rows:
            job.schedule_text, job.zone = schedules[job.pk], zone_or_utc(job)
            job.recent, job.incident = recent.get(job.pk), incidents.get(job.pk)
            job.recent_label = job.recent and _describe_runs(job.recent)
            job.target_summary = targets.summarize(job.target)
        show_teams = len({job.team_id for job in listing.rows}) > 1
        return self.render("jobs/list", "Jobs", filters=filters, listing=listing, show_teams=show_teams)


def recent_runs_by_job(job_ids: Collection[int]) -> dict[int | None, list[Run]]:
    """Return each job's recent runs, oldest first, in one query."""
    found = defaultdict(list)
    runs = Run.objects.only("job_id", "status", "scheduled_for")
    for run in queries.latest_runs(runs, job_ids, _RECENT_RUNS):
        found[run.job_id].append(run)
    return found


def _describe_runs(runs: list[Run]) -> str:
    counts = Counter(run.status for run in runs)
    summary = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    return f"Latest run: {runs[-1].status}. Of the last {len(runs)}: {summary}."
