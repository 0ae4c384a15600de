"""The authentication backend that throttles failed logins."""

from typing import Any

from axes.backends import AxesStandaloneBackend
from django.http import HttpRequest


class LoginThrottle(AxesStandaloneBackend):
    def authenticate(self, request: HttpRequest | None, **credentials: Any) -> None:
        # Code that checks a password, as a task or a test may, has no request, and axes would raise.
        if request is not None:
            super().authenticate(request, **credentials)
