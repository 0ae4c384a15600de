"""Who is calling: the holder of a token, or someone logged in to the console."""

from typing import Any

from knox.auth import TokenAuthentication
from rest_framework.authentication import SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request


class BearerToken(TokenAuthentication):  # type: ignore[misc]
    def authenticate_header(self, request: Request) -> str:
        return "Bearer"

    def authenticate_credentials(self, token: bytes) -> Any:
        if not token.isascii() or b"\0" in token:  # knox would decode it and hand it to the database
            raise AuthenticationFailed("Invalid token.")
        return super().authenticate_credentials(token)


class ConsoleSession(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        # Given DRF's request, the check would consume the body in search of a form field.
        super().enforce_csrf(request._request)  # type: ignore[arg-type]
