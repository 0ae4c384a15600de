"""The list of jobs."""

from django import forms
from django.http import HttpRequest, HttpResponse

from jobs.admin.words import schedules_in_words
from jobs.explaining.wording import zone_or_utc
from jobs.listing import finder
from jobs.models import Job, JobStatus
from jobs.models.entry import ScheduleKind
from runs import targets
from runs.admin import paging
from runs.admin.forms import FilterForm, any_or
from runs.admin.latest import strips
from runs.admin.pages import Page
from runs.models import Incident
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
        # A failure has the last word.
        troubles = Incident.objects.filter(job_id__in=ids).order_by("-trouble")
        trouble = dict(troubles.values_list("job_id", "trouble"))
        for job in listing.rows:
            job.strip, job.trouble = latest.get(job.pk), trouble.get(job.pk)
            job.words, job.zone, job.summary = words[job.pk], zone_or_utc(job), targets.summary(job.target)
        return self.show("jobs/list", "Jobs", filters=filters, listing=listing)

    def _search(self, filters: JobFilters) -> paging.Listing:
        chosen = filters.cleaned_data | {"search": filters.cleaned_data["q"]}
        return paging.newest(Job.objects.all(), chosen["before"], finder(self.user, chosen))
