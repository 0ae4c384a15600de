"""Serving behind the proxies that TICKBOOK_PROXIES counts."""

import ipaddress
import re
from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase

View = Callable[[HttpRequest], HttpResponseBase]

_WITH_PORT = re.compile(r"\[(.*)\](?::[0-9]+)?|([^:]*):[0-9]+")


def client_address(request: HttpRequest) -> str | None:
    """Each proxy adds its own client to the end of X-Forwarded-For. What stands before those is hearsay."""
    told = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")
    chain = [*told, request.META.get("REMOTE_ADDR", "")]
    place = -1 - settings.TICKBOOK_PROXIES
    return (_address(chain[place]) if -place <= len(chain) else None) or _address(chain[-1])


def _address(text: str) -> str | None:
    with_port = _WITH_PORT.fullmatch(text := text.strip())
    try:
        address = ipaddress.ip_address(with_port[1] or with_port[2] or "" if with_port else text)
    except ValueError:
        return None
    if address.version == 4:
        return str(address)
    # One machine is commonly given a whole /64.
    return str(address.ipv4_mapped or ipaddress.IPv6Address(int(address) >> 64 << 64))


def middleware(get_response: View) -> View:
    """Says what is wrong where the redirect to HTTPS would otherwise go round for ever."""
    if not settings.SECURE_SSL_REDIRECT:
        raise MiddlewareNotUsed

    def respond(request: HttpRequest) -> HttpResponseBase:
        proxied = "HTTP_X_FORWARDED_PROTO" in request.META
        if proxied == bool(settings.TICKBOOK_PROXIES):
            return get_response(request)
        if proxied:
            why = "This request came through a proxy. Set TICKBOOK_PROXIES to the number of proxies, often 1."
        else:
            why = "Use the address in TICKBOOK_URL. If you did, have its proxy send X-Forwarded-Proto."
        return HttpResponseBadRequest(f"{why}\n", content_type="text/plain; charset=utf-8")

    return respond
