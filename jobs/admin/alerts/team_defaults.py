"""The pages that edit a team's default alert rules, and that send a test alert with them."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs.admin.jobs.form.alerts import AlertRulesForm, rules_initial
from jobs.alerts import operations
from jobs.models import AlertDefault
from runs.access.callers import teams_of
from runs.admin.common.form_guards.snapshots import FormState, initial_values
from runs.admin.common.forms import refusal_text
from runs.admin.common.pages import FormPage, Page
from runs.db.transactions import lock
from runs.errors import Refused

TEST_QUEUED = "A test alert is queued for each address. A scheduler sends it within seconds."


class TeamAlertsPage(Page):
    permission_verb, object_name = "change", "team"

    def get_team(self) -> Group:
        return teams_of(self.user).get(pk=self.kwargs["pk"])


class EditTeamDefault(TeamAlertsPage, FormPage[AlertRulesForm]):
    def state(self) -> FormState:
        return initial_values(self.get_form(None))

    def lock(self) -> None:
        lock(Group.objects.filter(pk=self.kwargs["pk"]))  # The default may have no row yet.
        lock(AlertDefault.objects.filter(team=self.kwargs["pk"]))

    def get_form(self, data: Any) -> AlertRulesForm:
        return AlertRulesForm(data, initial=rules_initial(operations.team_default(self.get_team().pk)))

    def save(self, form: AlertRulesForm) -> HttpResponse:
        team, rules = self.get_team(), form.rules()
        operations.set_default(
            self.caller, team.name, rules if rules["emails"] or rules["webhooks"] else None
        )
        return self.succeed(f"Saved the default alerts of {team.name}.")

    def render_form(self, form: AlertRulesForm) -> HttpResponse:
        return self.render("alerts/team_default", f"Default alerts: {self.get_team().name}", form=form)


class SendTeamTestAlert(TeamAlertsPage):
    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        try:
            operations.send_test(self.caller, self.get_team().name)
        except Refused as refusal:
            messages.error(request, refusal_text(refusal))
            return redirect(self.section.url())
        return self.succeed(TEST_QUEUED)
