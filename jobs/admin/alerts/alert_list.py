"""Each team's default, and the alerts with how their delivery went."""

from typing import Any

from django import forms
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse

from jobs.admin.alerts.rule_display import audience
from jobs.alerts.listing import finder
from jobs.alerts.rules import team_defaults
from jobs.models import Alert, AlertEvent, DeliveryStatus
from runs.access.callers import teams_of
from runs.admin.common import job_links, pagination
from runs.admin.common.forms import MAX_ID, FilterForm, choice_filter
from runs.admin.common.pages import Page

_MOST_TEAMS = 20


class AlertFilters(FilterForm):
    event = choice_filter(AlertEvent.choices)
    delivery = choice_filter(DeliveryStatus.choices)
    team = forms.CharField(required=False)
    job = forms.IntegerField(label="Job id", required=False, min_value=1, max_value=MAX_ID)


class AlertList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = AlertFilters(request.GET)
        listing = self._search(filters.cleaned_data) if filters.is_valid() else pagination.Listing()
        job_links.attach(self.user, listing.rows)
        names = dict(Group.objects.filter(pk__in={a.team_id for a in listing.rows}).values_list("pk", "name"))
        for alert in listing.rows:
            alert.team_name = names.get(alert.team_id, "")
        teams = list(self._teams(filters.cleaned_data).order_by("name")[: _MOST_TEAMS + 1])
        stored = team_defaults(team.pk for team in teams)
        return self.show(
            "alerts/list",
            "Alerts",
            filters=filters,
            listing=listing,
            defaults=[(team, audience(stored.get(team.pk))) for team in teams[:_MOST_TEAMS]],
            more_teams=len(teams) > _MOST_TEAMS,
        )

    def _teams(self, chosen: dict[str, Any]) -> Any:
        return teams_of(self.user).filter(name=chosen["team"]) if chosen.get("team") else teams_of(self.user)

    def _search(self, chosen: dict[str, Any]) -> pagination.Listing:
        return pagination.newest(Alert.objects.all(), chosen["before"], finder(self.user, chosen))
