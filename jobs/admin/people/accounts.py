import logging
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth import get_user_model, update_session_auth_hash
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs.admin.people.account_form import AccountForm
from jobs.admin.people.pages import PeoplePage
from jobs.people.accounts import Rights
from jobs.people.roles import GLOBAL_PERMISSIONS
from jobs.people.superusers import lock_with_superusers
from runs.admin.common.form_guards.snapshots import FormState, HiddenValue, initial_values
from runs.admin.common.forms import ConsoleForm
from runs.admin.common.pagination import PAGE_SIZE
from runs.errors import Refused

logger = logging.getLogger(__name__)


class AccountFilters(ConsoleForm):
    q = forms.CharField(label="Name begins with", required=False, widget=forms.SearchInput)
    team = forms.CharField(required=False)
    # By name, since a project's users need not have numbers for ids.
    after = forms.CharField(required=False, widget=forms.HiddenInput)


class AccountList(PeoplePage):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = AccountFilters(request.GET)
        found = _matching(**filters.cleaned_data) if filters.is_valid() else []
        rows = [(account, Rights.of(account)) for account in found[:PAGE_SIZE]]
        return self.show(
            "people/accounts",
            "Accounts",
            filters=filters,
            rows=[
                (account, its, [GLOBAL_PERMISSIONS[name] for name in sorted(its.extras)])
                for account, its in rows
            ],
            after=len(found) > PAGE_SIZE and rows[-1][0].get_username(),
        )


class AccountPage(PeoplePage):
    about = "account"

    def state(self) -> FormState:
        if "pk" not in self.kwargs:
            return {}
        account = _account(self.kwargs["pk"])
        return initial_values(AccountForm(None, account)) | {"Its password": HiddenValue(account.password)}

    def lock(self) -> None:
        lock_with_superusers([self.kwargs["pk"]])

    def get(self, request: HttpRequest, pk: str | None = None) -> HttpResponse:
        account = None if pk is None else _account(pk)
        form, back = AccountForm(self.posted, account), self.section.url("accounts")
        if form.is_valid():
            try:
                account = form.save(by=self.user)
            except Refused as refusal:
                form.show_refusal(refusal)
            else:
                if account == self.user and form.cleaned_data["password"]:
                    update_session_auth_hash(request, account)
                name, rights = account.get_username(), Rights.of(account)
                logger.info("%s saved the account %s: %s.", self.caller.name, name, rights)
                messages.success(request, f"Saved the account {name}.")
                stepped_down = account == self.user and not account.is_superuser
                return redirect("admin:index" if stepped_down else back)
        title = account.get_username() if account else "Add an account"
        return self.show("form", title, form=form, back=back)

    post = get


def _matching(q: str, team: str, after: str) -> list[Any]:
    users: Any = get_user_model()
    name = users.USERNAME_FIELD
    found = users._default_manager.order_by(name).prefetch_related("groups", "user_permissions__content_type")
    wanted = {f"{name}__istartswith": q, "groups__name": team, f"{name}__gt": after}
    return list(found.filter(**{lookup: text for lookup, text in wanted.items() if text})[: PAGE_SIZE + 1])


def _account(pk: str) -> Any:
    try:
        if pk.isprintable():
            return get_user_model()._default_manager.get(pk=pk)
    except (ValueError, ValidationError):
        pass
    raise ObjectDoesNotExist
