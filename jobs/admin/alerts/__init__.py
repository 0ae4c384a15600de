"""The console's pages for alerts: who is told, what was sent, and the incidents that are open."""

from django.http import HttpRequest

from jobs.admin.alerts.alert_list import AlertList
from jobs.admin.alerts.incident_list import IncidentList
from jobs.admin.alerts.team_defaults import DefaultPage, SendTest
from runs.admin.common.pages import Section


class AlertSection(Section):
    label, place = "Alerts", 30
    pages = [
        ("", "changelist", AlertList),
        ("incidents/", "incidents", IncidentList),
        ("teams/<int:pk>/", "default", DefaultPage),
        ("teams/<int:pk>/test/", "test", SendTest),
    ]

    def permission(self, verb: str) -> str:
        """Alerts are a part of jobs, and have no permissions of their own."""
        return f"tickbook_jobs.{verb}_job"

    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return self.offered_to(request.user)
