"""The form for an account: its password, role, teams and access."""

from typing import Any

from django import forms
from django.contrib.auth import password_validation
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from jobs.people import accounts, superusers
from jobs.people.accounts import CUSTOM, SUPERUSER, Rights
from jobs.people.roles import GLOBAL_PERMISSIONS, ROLES
from runs.access.sessions import ACCESS_FLAGS, stored_access_flags
from runs.admin.common.forms import ConsoleForm
from runs.errors import Invalid

_NO_ROLE = "none"


class AccountForm(ConsoleForm):
    name = forms.CharField()
    password = forms.CharField(
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Leave it empty for a service account, which has only tokens.",
    )
    role = forms.ChoiceField(
        widget=forms.RadioSelect,
        initial="viewer",
        help_text="A viewer reads. An operator also changes jobs, runs and secrets. A developer also chooses "
        "what code runs on the workers. A superuser does everything, in every team.",
    )
    teams = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"), required=False, widget=forms.CheckboxSelectMultiple
    )
    extras = forms.MultipleChoiceField(
        label="Across all teams",
        choices=GLOBAL_PERMISSIONS.items(),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    is_staff = forms.BooleanField(label="May log in here", required=False, initial=True)
    is_active = forms.BooleanField(
        label="Active",
        required=False,
        initial=True,
        help_text="An inactive account cannot log in or use tokens.",
    )

    def __init__(self, data: Any, account: Any) -> None:
        super().__init__(data)
        self.account = account
        flags = stored_access_flags()
        for name in {*ACCESS_FLAGS} - {*flags}:
            del self.fields[name]
        roles = [_NO_ROLE, *ROLES, SUPERUSER]
        if account:
            rights = Rights.of(account)
            roles += [CUSTOM] if rights.role == CUSTOM else []
            self.initial = {name: getattr(account, name) for name in flags} | {
                "role": rights.role or _NO_ROLE,
                "teams": list(account.groups.all()),
                "extras": sorted(rights.extras),
            }
            del self.fields["name"]
            self.fields["password"].label = "New password"
            self.fields["password"].help_text = "Leave it empty to keep the password."
        self.fields["role"].choices = [(role, role.capitalize()) for role in roles]  # type: ignore[attr-defined]

    def save(self, by: Any) -> Any:
        """Save and return the account. Raise Refused, with nothing stored, if the input is not accepted."""
        data = self.cleaned_data
        flags = {name: data[name] for name in ACCESS_FLAGS if name in data}
        # Only a first role needs a team. Lowering a role, or taking away a team or a login, always works.
        first_role = not self.account or (self.initial["role"] == _NO_ROLE and all(flags.values()))
        if first_role and data["role"] in ROLES and not data["teams"]:
            raise Invalid({"teams": "A role applies only in teams. Choose at least one."})
        with transaction.atomic():
            if self.account and not (data["role"] == SUPERUSER and all(flags.values())):
                superusers.check_one_remains([self.account], by)
            account = self.account or accounts.create(data["name"])
            if data["password"]:
                try:
                    password_validation.validate_password(data["password"], account)
                except ValidationError as error:
                    raise Invalid({"password": error.messages}) from None
                account.set_password(data["password"])
            for name, value in flags.items():
                setattr(account, name, value)
            teams = frozenset(team.name for team in data["teams"])
            role = "" if data["role"] == _NO_ROLE else data["role"]
            accounts.set_rights(account, Rights(role, teams, frozenset(data["extras"])))
        return account
