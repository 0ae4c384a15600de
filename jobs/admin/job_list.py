"""The list of jobs."""

from django import forms
from django.http import HttpRequest, HttpResponse

from jobs.admin.lookup import troubles_of
from jobs.admin.words import schedules_in_words
from jobs.listing import finder
from jobs.models import Job, JobStatus
from jobs.models.entry import ScheduleKind
from jobs.timetable import zone_or_utc
from runs import targets
from runs.admin import paging
from runs.admin.forms import FilterForm, any_or
from runs.admin.latest import strips
from runs.admin.pages import Page
from runs.permissions import VIEW_RUN
from runs.states import Kind


class JobFilters(FilterForm):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=200,
        widget=forms.SearchInput({"placeholder": "Start of a name or key"}),
    )
    status = any_or(JobStatus.choices)
    schedule = any_or(ScheduleKind.choices)
    target = any_or(Kind.choices)
    queue = forms.CharField(required=False)
    team = forms.CharField(required=False)


class JobList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = JobFilters(request.GET)
        listing = self._search(filters) if filters.is_valid() else paging.Listing()
        words = schedules_in_words(listing.rows)
        ids = [job.pk for job in listing.rows]
        latest = strips(ids) if self.user.has_perm(VIEW_RUN) else {}
        trouble = troubles_of(ids)
        for job in listing.rows:
            job.strip, job.trouble = latest.get(job.pk), trouble.get(job.pk)
            job.words, job.zone, job.summary = words[job.pk], zone_or_utc(job), targets.summary(job.target)
        several_teams = len({job.team_id for job in listing.rows}) > 1
        return self.show("jobs/list", "Jobs", filters=filters, listing=listing, several_teams=several_teams)

    def _search(self, filters: JobFilters) -> paging.Listing:
        chosen = filters.cleaned_data | {"search": filters.cleaned_data["q"]}
        return paging.newest(Job.objects.select_related("team"), chosen["before"], finder(self.user, chosen))
