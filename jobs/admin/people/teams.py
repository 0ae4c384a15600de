from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs.admin.people.pages import PeoplePage
from jobs.people import teams
from runs.admin.common.form_guards.snapshots import FormState
from runs.admin.common.forms import ConsoleForm
from runs.conf import conf
from runs.db.transactions import lock
from runs.errors import Refused


class TeamForm(ConsoleForm):
    name = forms.CharField(help_text="As the API, files of jobs and TICKBOOK_TEAM_TASKS name it.")


class TeamList(PeoplePage):
    def get(self, request: HttpRequest) -> HttpResponse:
        members: Any = get_user_model()._default_manager.filter(groups__isnull=False)
        counts = dict(members.values_list("groups").annotate(Count("pk")).order_by())
        rows = [
            (team, counts.get(team.pk, 0), conf.team_tasks.get(team.name, ()))
            for team in Group.objects.order_by("name")
        ]
        return self.show("people/teams", "Teams", rows=rows)


class TeamPage(PeoplePage):
    def state(self) -> FormState:
        return {"name": Group.objects.get(pk=self.kwargs["pk"]).name} if "pk" in self.kwargs else {}

    def lock(self) -> None:
        lock(Group.objects.filter(pk=self.kwargs["pk"]))

    def get(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        team = Group() if pk is None else Group.objects.get(pk=pk)
        form = TeamForm(self.posted, initial={"name": team.name})
        if form.is_valid():
            try:
                teams.save(team, form.cleaned_data["name"])
            except Refused as refusal:
                form.show_refusal(refusal)
            else:
                messages.success(request, f"Saved the team {form.cleaned_data['name']}.")
                return redirect(self.section.home())
        title = f"Rename {team}" if team.pk else "Add a team"
        return self.show("form", title, form=form, back=self.section.home())

    post = get


class DeleteTeam(PeoplePage):
    def state(self) -> FormState:
        return {"Name": Group.objects.get(pk=self.kwargs["pk"]).name}

    def lock(self) -> None:
        lock(Group.objects.filter(pk=self.kwargs["pk"]))

    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        team = Group.objects.get(pk=pk)
        return self.show(
            "confirm",
            f"Delete the team {team}",
            obstacle=teams.deletion_blocker(team),
            explanation="Its members keep their accounts, roles and other teams.",
            verb="Delete this team",
        )

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        team = Group.objects.get(pk=pk)
        try:
            teams.delete(team)
        except Refused as refusal:
            messages.error(request, f"The team {team} stays. {refusal.errors['detail'][0]}")
        else:
            messages.success(request, f"Deleted the team {team}.")
        return redirect(self.section.home())
