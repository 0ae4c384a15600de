"""Throttle failed logins by account and client address, with django-axes."""

import ipaddress
import re
from typing import Any

from axes.backends import AxesStandaloneBackend
from django.conf import settings
from django.http import HttpRequest

_WITH_PORT = re.compile(r"\[(.*)\](?::[0-9]+)?|([^:]*):[0-9]+")


class LoginThrottle(AxesStandaloneBackend):
    def authenticate(self, request: HttpRequest | None, **credentials: Any) -> None:
        # Code that checks a password, as a task or a test may, has no request, and axes would raise.
        if request is not None:
            super().authenticate(request, **credentials)


def client_address(request: HttpRequest) -> str | None:
    """Return the client's IP address, for login throttling.

    Each proxy appends its own client to X-Forwarded-For. Any earlier entries may be forged.
    """
    forwarded = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")
    chain = [*forwarded, request.META.get("REMOTE_ADDR", "")]
    index = -1 - settings.TICKBOOK_PROXIES
    return (_normalize(chain[index]) if -index <= len(chain) else None) or _normalize(chain[-1])


def _normalize(text: str) -> str | None:
    with_port = _WITH_PORT.fullmatch(text := text.strip())
    try:
        address = ipaddress.ip_address(with_port[1] or with_port[2] or "" if with_port else text)
    except ValueError:
        return None
    if address.version == 4:
        return str(address)
    # One machine is commonly given a whole /64, so that counts as one address.
    return str(address.ipv4_mapped or ipaddress.IPv6Address(int(address) >> 64 << 64))
