"""The list of jobs."""

from django import forms
from django.http import HttpRequest, HttpResponse

from jobs.admin.jobs.lookup import troubles_of
from jobs.admin.jobs.schedule_display import schedules_in_words
from jobs.definitions.search import finder
from jobs.models import Job, JobStatus
from jobs.models.search_row import ScheduleKind
from jobs.scheduler.timetable import zone_or_utc
from runs import targets
from runs.access.permissions import VIEW_RUN
from runs.admin.common import pagination
from runs.admin.common.forms import FilterForm, choice_filter
from runs.admin.common.pages import Page
from runs.admin.runs.recent_runs import recent_runs_by_job
from runs.models.states import Kind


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


class JobList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = JobFilters(request.GET)
        listing = self._search(filters) if filters.is_valid() else pagination.Listing()
        words = schedules_in_words(listing.rows)
        ids = [job.pk for job in listing.rows]
        latest = recent_runs_by_job(ids) if self.user.has_perm(VIEW_RUN) else {}
        trouble = troubles_of(ids)
        for job in listing.rows:
            job.strip, job.trouble = latest.get(job.pk), trouble.get(job.pk)
            job.words, job.zone, job.summary = words[job.pk], zone_or_utc(job), targets.summarize(job.target)
        several_teams = len({job.team_id for job in listing.rows}) > 1
        return self.show("jobs/list", "Jobs", filters=filters, listing=listing, several_teams=several_teams)

    def _search(self, filters: JobFilters) -> pagination.Listing:
        chosen = filters.cleaned_data | {"search": filters.cleaned_data["q"]}
        return pagination.newest(
            Job.objects.select_related("team"), chosen["before"], finder(self.user, chosen)
        )
