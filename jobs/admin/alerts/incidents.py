"""The jobs that are in trouble now."""

from django.http import HttpRequest, HttpResponse

from runs.access import visible
from runs.admin import job_links, paging
from runs.admin.forms import cursor
from runs.admin.pages import Page
from runs.models import Incident


class IncidentList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        before = cursor(request)
        listing = paging.newest(visible(Incident.objects.all(), self.user), before)
        job_links.attach(self.user, listing.rows)
        return self.show("alerts/incidents", "Failing jobs", listing=listing)
