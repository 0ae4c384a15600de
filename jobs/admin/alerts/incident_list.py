"""The list of open incidents: the jobs that are failing or late."""

from django.http import HttpRequest, HttpResponse

from runs.access.callers import visible_to
from runs.admin.common import job_links
from runs.admin.common.pages import Page
from runs.admin.common.pagination import paginate
from runs.models import Incident


class IncidentList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        listing = paginate(request, visible_to(Incident.objects.all(), self.user))
        job_links.attach(self.user, listing.rows)
        return self.render("alerts/incidents", "Failing jobs", listing=listing)
