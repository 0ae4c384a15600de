"""A team's default alerts, and a test of them."""

from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs.admin.jobs.form.alerts import AlertRulesForm, rules_initial
from jobs.alerts import operations
from jobs.models import AlertDefault
from runs.access.callers import teams_of
from runs.admin.common.form_guards.snapshots import FormState, initial_values
from runs.admin.common.pages import Page
from runs.db.transactions import lock
from runs.errors import Refused

TEST_QUEUED = "A test alert is queued for each address. A scheduler sends it within seconds."


class TeamPage(Page):
    needs, about = "change", "team"

    @property
    def team(self) -> Group:
        return teams_of(self.user).get(pk=self.kwargs["pk"])


class DefaultPage(TeamPage):
    def state(self) -> FormState:
        return initial_values(self._stored_form(self.team))

    def lock(self) -> None:
        lock(Group.objects.filter(pk=self.kwargs["pk"]))  # The default may have no row yet.
        lock(AlertDefault.objects.filter(team=self.kwargs["pk"]))

    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        team = self.team
        return self._show(team, self._stored_form(team))

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        team, form = self.team, AlertRulesForm(request.POST)
        if form.is_valid():
            rules = form.rules()
            try:
                operations.set_default(
                    self.caller, team.name, rules if rules["emails"] or rules["webhooks"] else None
                )
            except Refused as refusal:
                form.show_refusal(refusal)
            else:
                messages.success(request, f"Saved the default alerts of {team.name}.")
                return redirect(self.section.url("changelist"))
        return self._show(team, form)

    def _stored_form(self, team: Group) -> AlertRulesForm:
        return AlertRulesForm(initial=rules_initial(operations.team_default(team.pk)))

    def _show(self, team: Group, form: AlertRulesForm) -> HttpResponse:
        return self.show("alerts/default", f"Default alerts: {team.name}", form=form)


class SendTest(TeamPage):
    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        try:
            operations.send_test(self.caller, self.team.name)
        except Refused as refusal:
            messages.error(request, " ".join(message for _, message in refusal.flat()))
        else:
            messages.success(request, TEST_QUEUED)
        return redirect(self.section.url("changelist"))
