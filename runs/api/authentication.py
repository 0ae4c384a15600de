"""Authentication by bearer token, or by the console's session."""

from typing import Any

from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication, SessionAuthentication, get_authorization_header
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from runs.access import session_revocation, tokens
from runs.db import clock
from runs.errors import Forbidden
from runs.models.token import Token


def django_request(request: Request) -> HttpRequest:
    """Return the request that DRF wraps. DRF has no public name for it, and replaces its user and body."""
    return request._request


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Token] | None:
        words = get_authorization_header(request).split()
        if not words or words[0].lower() != b"bearer":
            return None
        if len(words) != 2:
            raise AuthenticationFailed("Send the header as Authorization: Bearer TOKEN.")
        try:
            token = tokens.authenticate(words[1], clock.now())
        except Forbidden as refusal:
            raise AuthenticationFailed(refusal.errors["detail"][0]) from None
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ConsoleAuthentication(SessionAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        session_revocation.log_out_if_revoked(django_request(request))
        if not session_revocation.may_log_in(getattr(django_request(request), "user", None)):
            return None
        return super().authenticate(request)

    def enforce_csrf(self, request: Request) -> None:
        # Given DRF's request, the check would consume the body in search of a form field.
        super().enforce_csrf(django_request(request))  # type: ignore[arg-type]
