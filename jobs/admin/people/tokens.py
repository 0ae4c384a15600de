import logging
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs.admin.people.pages import PeoplePage
from jobs.people import accounts
from runs.access import tokens
from runs.admin.common import pagination
from runs.admin.common.form_guards.repeated_forms import mark_done
from runs.admin.common.forms import ConsoleForm, FilterForm
from runs.errors import Invalid, Refused

logger = logging.getLogger(__name__)

_LIFETIMES = [
    ("1", "In a day"),
    *((str(days), f"In {days} days") for days in (7, 30, 90, 365)),
    ("", "Never"),
]


class TokenForm(ConsoleForm):
    name = forms.CharField(
        max_length=tokens.MAX_NAME_LENGTH, help_text="What it is for, such as Deployments."
    )
    account = forms.CharField(help_text="The token can do all that this account can.")
    expires = forms.TypedChoiceField(
        choices=_LIFETIMES, coerce=int, empty_value=None, required=False, initial="90"
    )


class TokenFilters(FilterForm):
    account = forms.CharField(required=False, widget=forms.SearchInput)


class TokenList(PeoplePage):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters, listing = TokenFilters(request.GET), pagination.Listing()
        if filters.is_valid():
            found = tokens.managed_by(self.caller)
            if name := filters.cleaned_data["account"]:
                found = found.filter(**{f"user__{self.user.USERNAME_FIELD}": name})
            listing = pagination.newest(found, filters.cleaned_data["before"])
        return self.show("people/tokens", "Tokens", filters=filters, listing=listing)


class AddToken(PeoplePage):
    def get(self, request: HttpRequest) -> HttpResponse:
        form = TokenForm(self.posted, initial={"account": request.GET.get("account", self.caller.name)})
        if not self.caller.unrestricted:
            del form.fields["account"]
        if form.is_valid():
            try:
                return self._create(**form.cleaned_data)
            except Refused as refusal:
                form.show_refusal(refusal)
        return self.show("form", "Make a token", form=form, verb="Make it", back=self.section.home())

    post = get

    def _create(self, name: str, expires: int | None, account: str | None = None) -> HttpResponse:
        owner: Any = self.user if account is None else accounts.find(account)
        if not owner:
            raise Invalid({"account": "There is no account of that name. Add it under Teams first."})
        expires_at = self.caller.now + timedelta(days=expires) if expires else None
        token = tokens.create(self.caller, owner, name, expires_at)
        logger.info("%s made the token %r for %s.", self.caller.name, name, owner.get_username())
        # In this answer and not after a redirect, so that it passes through no session or cookie.
        return mark_done(self.show("people/new_token", name, token=token, owner=owner, expires_at=expires_at))


class RevokeToken(PeoplePage):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        token = tokens.managed_by(self.caller).get(pk=pk)
        return self.show(
            "confirm",
            f"Revoke the token {token}",
            explanation=f"Whatever holds {token.start}… can no longer act as {token.user.get_username()}.",
            verb="Revoke this token",
        )

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        token = tokens.revoke(self.caller, pk)
        logger.info("%s revoked the token %r of %s.", self.caller.name, token.name, token.user.get_username())
        messages.success(request, f"Revoked the token {token}.")
        return redirect(self.section.home())
