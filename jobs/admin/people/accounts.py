"""The pages that list, add and edit accounts."""

import logging
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib.auth import get_user_model, update_session_auth_hash
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.http import HttpRequest, HttpResponse

from jobs.admin.people.account_form import AccountForm
from jobs.people.accounts import Rights
from jobs.people.roles import GLOBAL_PERMISSIONS
from jobs.people.superusers import lock_with_superusers
from runs.admin.common.form_guards.snapshots import FormState, HiddenValue, initial_values
from runs.admin.common.forms import ConsoleForm
from runs.admin.common.pages import FormPage, Page
from runs.admin.common.pagination import PAGE_SIZE

logger = logging.getLogger(__name__)


class AccountFilters(ConsoleForm):
    q = forms.CharField(label="Name begins with", required=False, widget=forms.SearchInput)
    team = forms.CharField(required=False)
    # The list pages by name, since a project's users need not have numeric ids.
    after = forms.CharField(required=False, widget=forms.HiddenInput)


class AccountList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = AccountFilters(request.GET)
        found = _search(**filters.cleaned_data) if filters.is_valid() else []
        rows = []
        for account in found[:PAGE_SIZE]:
            rights = Rights.of(account)
            rows.append((account, rights.role, [GLOBAL_PERMISSIONS[name] for name in sorted(rights.extras)]))
        after = len(found) > PAGE_SIZE and found[PAGE_SIZE - 1].get_username()
        return self.render("people/accounts", "Accounts", filters=filters, rows=rows, after=after)


def _search(q: str, team: str, after: str) -> list[Any]:
    """Return a page of the matching accounts and one more, in order of name."""
    users: Any = get_user_model()
    name = users.USERNAME_FIELD
    found = users._default_manager.order_by(name).prefetch_related("groups", "user_permissions__content_type")
    lookups = {f"{name}__istartswith": q, "groups__name": team, f"{name}__gt": after}
    return list(found.filter(**{lookup: text for lookup, text in lookups.items() if text})[: PAGE_SIZE + 1])


class SaveAccount(FormPage[AccountForm]):
    object_name = "account"

    def state(self) -> FormState:
        if "pk" not in self.kwargs:
            return {}
        form = self.get_form(None)
        return initial_values(form) | {"Its password": HiddenValue(form.account.password)}

    def lock(self) -> None:
        lock_with_superusers([self.kwargs["pk"]])

    def get_form(self, data: Any) -> AccountForm:
        return AccountForm(data, _get_account(self.kwargs["pk"]) if "pk" in self.kwargs else None)

    def save(self, form: AccountForm) -> HttpResponse:
        account = form.save(by=self.user)
        if account == self.user and form.cleaned_data["password"]:
            update_session_auth_hash(self.request, account)
        name = account.get_username()
        logger.info("%s saved the account %s: %s.", self.caller.name, name, Rights.of(account))
        demoted_self = account == self.user and not account.is_superuser
        url = "admin:index" if demoted_self else self.section.url("accounts")
        return self.succeed(f"Saved the account {name}.", url)

    def render_form(self, form: AccountForm) -> HttpResponse:
        title = form.account.get_username() if form.account else "Add an account"
        return self.render("form", title, form=form, back_url=self.section.url("accounts"))


def _get_account(pk: str) -> Any:
    """Return the account. Raise ObjectDoesNotExist also for a text that cannot be a primary key."""
    with suppress(ValueError, ValidationError):
        if pk.isprintable():
            return get_user_model()._default_manager.get(pk=pk)
    raise ObjectDoesNotExist
