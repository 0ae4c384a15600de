"""Each team's default, and the alerts with how their delivery went."""

from typing import Any

from django import forms
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse

from jobs.admin.alerts.words import audience
from jobs.alerts.listing import finder
from jobs.alerts.rules import defaults_of
from jobs.models import Alert, AlertEvent, Delivery
from runs.access import teams_of
from runs.admin import job_links, paging
from runs.admin.forms import LARGEST_ID, FilterForm, any_or
from runs.admin.pages import Page

_MOST_TEAMS = 20


class AlertFilters(FilterForm):
    event = any_or(AlertEvent.choices)
    delivery = any_or(Delivery.choices)
    team = forms.CharField(required=False)
    job = forms.IntegerField(label="Job id", required=False, min_value=1, max_value=LARGEST_ID)


class AlertList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = AlertFilters(request.GET)
        listing = self._search(filters.cleaned_data) if filters.is_valid() else paging.Listing()
        job_links.attach(self.user, listing.rows)
        names = dict(Group.objects.filter(pk__in={a.team_id for a in listing.rows}).values_list("pk", "name"))
        for alert in listing.rows:
            alert.team_name = names.get(alert.team_id, "")
        teams = list(self._teams(filters.cleaned_data).order_by("name")[: _MOST_TEAMS + 1])
        stored = defaults_of(team.pk for team in teams)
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

    def _search(self, chosen: dict[str, Any]) -> paging.Listing:
        return paging.newest(Alert.objects.all(), chosen["before"], finder(self.user, chosen))
