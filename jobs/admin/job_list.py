"""The list of jobs."""

from django import forms
from django.contrib.auth.models import Group
from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from jobs.admin.lookup import zone_of
from jobs.admin.words import schedules_in_words
from jobs.models import Job, JobStatus
from runs import targets
from runs.access import visible
from runs.admin import paging
from runs.admin.forms import FilterForm, any_or
from runs.admin.pages import Page
from runs.states import Kind

_SCHEDULES = {
    "cron": ("Cron", ~Q(cron="")),
    "interval": ("Interval", Q(every_seconds__isnull=False)),
    "once": ("Once", Q(run_at__isnull=False)),
    "after": ("After other jobs", Q(cron="", every_seconds__isnull=True, run_at__isnull=True)),
}


class JobFilters(FilterForm):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=200,
        widget=forms.SearchInput({"placeholder": "Start of a name or key"}),
    )
    status = any_or(JobStatus.choices)
    schedule = any_or((value, label) for value, (label, _) in _SCHEDULES.items())
    target = any_or(Kind.choices)
    queue = forms.CharField(required=False)
    team = forms.CharField(required=False)

    def condition(self) -> Q:
        """All but the search and the team, which an index may serve."""
        condition = Q(**self.chosen("status", "queue"))
        if kind := self.cleaned_data["target"]:
            condition &= Q(kind=kind)
        if schedule := self.cleaned_data["schedule"]:
            condition &= _SCHEDULES[schedule][1]
        return condition


class JobList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = JobFilters(request.GET)
        listing = self._search(filters) if filters.is_valid() else paging.Listing()
        words = schedules_in_words(listing.rows)
        for job in listing.rows:
            job.words, job.zone, job.summary = words[job.pk], zone_of(job), targets.summary(job.target)
        return self.show("jobs/list", "Jobs", filters=filters, listing=listing)

    def _search(self, filters: JobFilters) -> paging.Listing:
        jobs = visible(Job.objects.all(), self.user)
        if team := filters.cleaned_data["team"]:
            jobs = jobs.filter(team_id__in=list(Group.objects.filter(name=team).values_list("pk", flat=True)))
        condition, text, before = (
            filters.condition(),
            filters.cleaned_data["q"],
            filters.cleaned_data["before"],
        )
        matching = jobs.filter(condition)
        if not text:
            return paging.newest(jobs, before, matching if condition else None)
        listing = paging.newest(
            jobs, before, matching.filter(Q(name__istartswith=text) | Q(key__istartswith=text))
        )
        if listing.older and not before:
            # A whole key has an index, so its job is found however old it is.
            listing.rows[:0] = matching.filter(key=text, key__gt="").exclude(pk__gte=listing.older)[:20]
        return listing
