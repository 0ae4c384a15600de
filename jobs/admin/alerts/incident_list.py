"""The jobs that are in trouble now."""

from django.http import HttpRequest, HttpResponse

from runs.access.callers import visible_to
from runs.admin.common import job_links, pagination
from runs.admin.common.forms import cursor
from runs.admin.common.pages import Page
from runs.models import Incident


class IncidentList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        before = cursor(request)
        listing = pagination.newest(visible_to(Incident.objects.all(), self.user), before)
        job_links.attach(self.user, listing.rows)
        return self.show("alerts/incidents", "Failing jobs", listing=listing)
