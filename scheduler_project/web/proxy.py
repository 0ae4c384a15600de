"""Serving behind reverse proxies. TICKBOOK_PROXIES says how many there are."""

import ipaddress
import re
from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase

View = Callable[[HttpRequest], HttpResponseBase]

_WITH_PORT = re.compile(r"\[(.*)\](?::[0-9]+)?|([^:]*):[0-9]+")


def client_address(request: HttpRequest) -> str | None:
    """Return the client's IP address, for login throttling.

    Each proxy appends its own client to X-Forwarded-For. Any earlier entries may be forged.
    """
    forwarded = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")
    chain = [*forwarded, request.META.get("REMOTE_ADDR", "")]
    index = -1 - settings.TICKBOOK_PROXIES
    return (_normalize_address(chain[index]) if -index <= len(chain) else None) or _normalize_address(
        chain[-1]
    )


def _normalize_address(text: str) -> str | None:
    with_port = _WITH_PORT.fullmatch(text := text.strip())
    try:
        address = ipaddress.ip_address(with_port[1] or with_port[2] or "" if with_port else text)
    except ValueError:
        return None
    if address.version == 4:
        return str(address)
    # One machine is commonly given a whole /64, so that counts as one address.
    return str(address.ipv4_mapped or ipaddress.IPv6Address(int(address) >> 64 << 64))


def middleware(get_response: View) -> View:
    """Explain a wrong proxy setup, where the redirect to HTTPS would otherwise loop for ever."""
    if not settings.SECURE_SSL_REDIRECT:
        raise MiddlewareNotUsed

    def respond(request: HttpRequest) -> HttpResponseBase:
        proxied = "HTTP_X_FORWARDED_PROTO" in request.META
        if proxied == bool(settings.TICKBOOK_PROXIES):
            return get_response(request)
        if proxied:
            advice = (
                "This request came through a proxy. Set TICKBOOK_PROXIES to the number of proxies, often 1."
            )
        else:
            advice = "Use the address in TICKBOOK_URL. If you did, have its proxy send X-Forwarded-Proto."
        return HttpResponseBadRequest(f"{advice}\n", content_type="text/plain; charset=utf-8")

    return respond
