"""The pages that list, create and revoke API tokens."""

import logging
from datetime import timedelta
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from jobs.people import accounts
from runs.access import tokens
from runs.admin.common.form_guards.repeated_forms import mark_done
from runs.admin.common.forms import ConsoleForm
from runs.admin.common.pages import FormPage, Page
from runs.admin.common.pagination import FilterForm, Listing, paginate
from runs.errors import Invalid

logger = logging.getLogger(__name__)

_LIFETIMES = {"1": "In a day", **{str(days): f"In {days} days" for days in (7, 30, 90, 365)}, "": "Never"}


class TokenForm(ConsoleForm):
    name = forms.CharField(max_length=tokens.MAX_NAME_LENGTH, help_text="Its purpose, such as Deployments.")
    account = forms.CharField(help_text="The token has the permissions of this account.")
    expires = forms.TypedChoiceField(
        choices=_LIFETIMES, coerce=int, empty_value=None, required=False, initial="90"
    )


class TokenFilters(FilterForm):
    account = forms.CharField(required=False, widget=forms.SearchInput)


class TokenList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters, listing = TokenFilters(request.GET), Listing([])
        if filters.is_valid():
            found = tokens.managed_by(self.caller)
            if name := filters.cleaned_data["account"]:
                found = found.filter(**{f"user__{self.user.USERNAME_FIELD}": name})
            listing = paginate(request, found)
        return self.render("people/tokens", "Tokens", filters=filters, listing=listing)


class AddToken(FormPage[TokenForm]):
    def get_form(self, data: Any) -> TokenForm:
        form = TokenForm(data, initial={"account": self.request.GET.get("account", self.caller.name)})
        if not self.caller.unrestricted:
            del form.fields["account"]
        return form

    def save(self, form: TokenForm) -> HttpResponse:
        name, days = form.cleaned_data["name"], form.cleaned_data["expires"]
        owner = accounts.find(form.cleaned_data["account"]) if "account" in form.fields else self.user
        if not owner:
            raise Invalid({"account": "There is no account of that name. Add it under Teams first."})
        expires_at = self.caller.now + timedelta(days=days) if days else None
        token = tokens.create(self.caller, owner, name, expires_at)
        logger.info("%s made the token %r for %s.", self.caller.name, name, owner.get_username())
        # The token is shown in this response. After a redirect it would have to be in a session or a cookie.
        page = self.render("people/new_token", name, token=token, owner=owner, expires_at=expires_at)
        return mark_done(page)

    def render_form(self, form: TokenForm) -> HttpResponse:
        return self.render("form", "Create a token", form=form, verb="Create")


class RevokeToken(Page):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        token = tokens.managed_by(self.caller).get(pk=pk)
        explanation = f"Programs that use {token.start}… will lose access as {token.user.get_username()}."
        title = f"Revoke the token {token}"
        return self.render("confirm", title, explanation=explanation, verb="Revoke this token")

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        token = tokens.managed_by(self.caller).get(pk=pk)
        token.delete()
        logger.info("%s revoked the token %r of %s.", self.caller.name, token.name, token.user.get_username())
        return self.succeed(f"Revoked the token {token}.")
