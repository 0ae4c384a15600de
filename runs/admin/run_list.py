"""The list of runs."""

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from runs.admin import job_links, paging
from runs.admin.forms import LARGEST_ID, FilterForm, any_or
from runs.admin.pages import Page
from runs.listing import finder
from runs.models import Run
from runs.states import Status, Trigger


class RunFilters(FilterForm):
    status = any_or(Status.choices)
    trigger = any_or(Trigger.choices)
    queue = forms.CharField(required=False)
    job = forms.IntegerField(label="Job id", required=False, min_value=1, max_value=LARGEST_ID)


def listed_runs() -> QuerySet[Run]:
    """Without the columns that can be large."""
    return Run.objects.defer("target_json", "result_json", "stretch_schedule")


class RunList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = RunFilters(request.GET)
        listing = self._search(filters) if filters.is_valid() else paging.Listing()
        job_id = filters.cleaned_data.get("job")
        links = job_links.find(self.user, [job_id, *(run.job_id for run in listing.rows)])
        for run in listing.rows:
            run.job_link = links.get(run.job_id)
        job = links.get(job_id)
        title = f"Runs of {job.name}" if job else "Runs"
        return self.show("runs/list", title, filters=filters, listing=listing, job=job)

    def _search(self, filters: RunFilters) -> paging.Listing:
        chosen = filters.cleaned_data
        return paging.newest(listed_runs(), chosen["before"], finder(self.user, chosen))
