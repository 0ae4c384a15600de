"""The list of alerts with their delivery status, under each team's default rules."""

from django import forms
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse

from jobs.admin.alerts.rule_display import summarize_rules
from jobs.alerts.listing import finder
from jobs.definitions.alert_rules import team_defaults
from jobs.models import Alert, AlertEvent, DeliveryStatus
from runs.access.callers import teams_of
from runs.admin.common import job_links
from runs.admin.common.pages import Page
from runs.admin.common.pagination import FilterForm, choice_filter, job_filter

_MAX_TEAMS = 20


class AlertFilters(FilterForm):
    event = choice_filter(AlertEvent.choices)
    delivery = choice_filter(DeliveryStatus.choices)
    team = forms.CharField(required=False)
    job = job_filter()


class AlertList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = AlertFilters(request.GET)
        listing = filters.search(request, Alert.objects.all(), finder)
        job_links.attach(self.user, listing.rows)
        team_ids = {alert.team_id for alert in listing.rows}
        team_names = dict(Group.objects.filter(pk__in=team_ids).values_list("pk", "name"))
        for alert in listing.rows:
            alert.team_name = team_names.get(alert.team_id, "")
        teams = self._teams(filters.cleaned_data.get("team"))
        defaults = team_defaults(team.pk for team in teams)
        return self.render(
            "alerts/list",
            "Alerts",
            filters=filters,
            listing=listing,
            defaults=[(team, summarize_rules(defaults.get(team.pk))) for team in teams[:_MAX_TEAMS]],
            more_teams=len(teams) > _MAX_TEAMS,
        )

    def _teams(self, name: str | None) -> list[Group]:
        teams = teams_of(self.user).order_by("name")
        return list((teams.filter(name=name) if name else teams)[: _MAX_TEAMS + 1])
