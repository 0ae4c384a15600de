"""Secrets: their names, and a form for a new value. No page shows a value, not even a refused one."""

from datetime import UTC
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from runs.access.callers import DEFAULT_TEAM, teams_of, visible_to
from runs.admin.common import pagination
from runs.admin.common.form_guards.snapshots import FormState, HiddenValue
from runs.admin.common.forms import ConsoleForm, cursor
from runs.admin.common.pages import Page, Section
from runs.db.transactions import lock
from runs.errors import Refused
from runs.formats.humanize import format_time
from runs.models import Secret
from runs.secrets import keyring, operations


class WriteOnly(forms.Textarea):
    def format_value(self, value: Any) -> None:
        return None


class SecretForm(ConsoleForm):
    name = forms.CharField(help_text="A target uses it as {{secret.NAME}}. Letter case counts.")
    team = forms.ChoiceField(help_text="Only this team's jobs can use it.")
    value = forms.CharField(
        widget=WriteOnly({"class": "code", "rows": 3, "autocomplete": "off", "spellcheck": "false"}),
        help_text="It is never shown again. Spaces and line breaks around it are dropped.",
    )

    def clean_value(self) -> str:
        return str(self.cleaned_data["value"]).replace("\r\n", "\n")  # as it was before the browser sent it


class SecretPage(Page):
    write_only = ("value",)

    def state(self) -> FormState:
        if "pk" not in self.kwargs:
            return {}
        secret = self.find(self.kwargs["pk"])
        return {"Its value": HiddenValue(secret.updated_at), "Last changed by": secret.updated_by}

    def lock(self) -> None:
        lock(Secret.objects.filter(pk=self.kwargs["pk"]).values_list("pk"))

    def find(self, pk: int) -> Secret:
        return visible_to(Secret.objects.select_related("team"), self.user).get(pk=pk)


class SecretList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        before = cursor(request)
        rows = visible_to(Secret.objects.select_related("team").defer("sealed"), self.user)
        listing, keys = pagination.newest(rows, before), keyring.current()
        listing.rows.sort(key=lambda secret: (secret.team.name, secret.name))
        locked = [secret for secret in listing.rows if secret.key_id not in keys.ids]
        return self.show("secrets/list", "Secrets", listing=listing, locked=locked, problem=keys.problem)


class SecretValue(SecretPage):
    needs = "change"

    def get(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        secret = None if pk is None else self.find(pk)
        form = self._form(secret)
        if not form.is_valid():
            return self._show(form, secret)
        given = form.cleaned_data
        name, team = (secret.name, secret.team.name) if secret else (given["name"], given["team"])
        if not secret:
            lock(Group.objects.filter(name=team))  # or two people who add one name at once would both pass
            if Secret.objects.filter(team__name=team, name=name).exists():
                form.add_error("name", "The team has this secret already. Replace its value from the list.")
                return self._show(form, secret)
        try:
            operations.put(self.caller, name, given["value"], team)
        except Refused as refusal:
            form.show_refusal(refusal)
            return self._show(form, secret)
        messages.success(request, f"Saved the secret {name}. It counts from each run's next attempt.")
        return redirect(self.section.home())

    post = get

    def _form(self, secret: Secret | None) -> SecretForm:
        form = SecretForm(self.posted)
        if secret:
            del form.fields["name"], form.fields["team"]
            return form
        teams = set(teams_of(self.user).values_list("name", flat=True))
        if self.caller.unrestricted:
            teams.add(DEFAULT_TEAM)
        choices = [(team, team) for team in sorted(teams)]
        field: Any = form.fields["team"]
        field.choices = choices if len(choices) == 1 else [("", "Choose a team"), *choices]
        return form

    def _show(self, form: SecretForm, secret: Secret | None) -> HttpResponse:
        title = f"Replace {secret.name}" if secret else "Add a secret"
        explanation = secret and (
            f"A secret of the team {secret.team.name}, last changed by {secret.updated_by} at "
            f"{format_time(secret.updated_at, UTC)}. The new value counts from each run's next attempt."
        )
        return self.show("form", title, form=form, explanation=explanation, back=self.section.home())


class SecretDeletion(SecretPage):
    needs = "change"

    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        secret = self.find(pk)
        explanation = (
            f"Its value cannot be brought back. Attempts of the team {secret.team.name} that use it "
            "will fail, until it is set again."
        )
        return self.show(
            "confirm", f"Delete {secret.name}", explanation=explanation, verb="Delete this secret"
        )

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        operations.delete(self.caller, secret := self.find(pk))
        messages.success(request, f"Deleted the secret {secret.name}.")
        return redirect(self.section.home())


class SecretSection(Section):
    label, place = "Secrets", 50
    pages = [
        ("", "changelist", SecretList),
        ("add/", "add", SecretValue),
        ("<int:pk>/", "change", SecretValue),
        ("<int:pk>/delete/", "delete", SecretDeletion),
    ]
