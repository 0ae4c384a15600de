"""The pages that list, add, rename and delete teams, and set their quotas."""

from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db.models import Count
from django.http import HttpRequest, HttpResponse

from jobs.people import teams
from runs.admin.common.form_guards.snapshots import FormState, initial_values
from runs.admin.common.forms import ConsoleForm
from runs.admin.common.limit_fields import StoredLimitForm, numbers_initial
from runs.admin.common.pages import FormPage, Page
from runs.conf import conf
from runs.db.transactions import lock
from runs.limits.settings import describe_numbers
from runs.queue.operations import set_quota


class TeamForm(ConsoleForm):
    name = forms.CharField(help_text="The name that the API, job files and TICKBOOK_TEAM_TASKS use.")


class TeamList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        members: Any = get_user_model()._default_manager.filter(groups__isnull=False)
        member_counts = dict(members.values_list("groups").annotate(Count("pk")).order_by())
        rows = [
            (team, member_counts.get(team.pk, 0), _quota_text(team), conf.team_tasks.get(team.name, ()))
            for team in Group.objects.select_related("tickbook_quota").order_by("name")
        ]
        return self.render("people/teams", "Teams", rows=rows)


def _quota_text(team: Group) -> str:
    quota = teams.quota_of(team)
    return describe_numbers(quota.max_running, quota.max_per_second)


class TeamPage(Page):
    def get_team(self) -> Group:
        return Group.objects.get(pk=self.kwargs["pk"]) if "pk" in self.kwargs else Group()

    def lock(self) -> None:
        lock(Group.objects.filter(pk=self.kwargs["pk"]))


class SaveTeam(TeamPage, FormPage[TeamForm]):
    def state(self) -> FormState:
        return {"name": self.get_team().name} if "pk" in self.kwargs else {}

    def get_form(self, data: Any) -> TeamForm:
        return TeamForm(data, initial=dict(self.state()))

    def save(self, form: TeamForm) -> HttpResponse:
        teams.save(self.get_team(), form.cleaned_data["name"])
        return self.succeed(f"Saved the team {form.cleaned_data['name']}.")

    def render_form(self, form: TeamForm) -> HttpResponse:
        team = self.get_team()
        return self.render("form", f"Rename {team}" if team.pk else "Add a team", form=form)


class EditQuota(TeamPage, FormPage[StoredLimitForm]):
    def state(self) -> FormState:
        return initial_values(self.get_form(None))

    def get_form(self, data: Any) -> StoredLimitForm:
        return StoredLimitForm(data, initial=numbers_initial(teams.quota_of(self.get_team())))

    def save(self, form: StoredLimitForm) -> HttpResponse:
        team = self.get_team()
        set_quota(self.caller, team.pk, form.cleaned_data)
        return self.succeed(f"Saved the quota of the team {team}.")

    def render_form(self, form: StoredLimitForm) -> HttpResponse:
        text = "A quota limits all of the team's runs together, in every queue. Runs beyond it wait."
        return self.render("form", f"Quota of {self.get_team()}", form=form, explanation=text)


class DeleteTeam(TeamPage):
    def state(self) -> FormState:
        return {"Name": self.get_team().name}

    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        team = self.get_team()
        title, blocker = f"Delete the team {team}", teams.deletion_blocker(team)
        text = "Its members keep their accounts, roles and other teams."
        return self.render("confirm", title, blocker=blocker, explanation=text, verb="Delete this team")

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        team = self.get_team()
        teams.delete(team)
        return self.succeed(f"Deleted the team {team}.")
