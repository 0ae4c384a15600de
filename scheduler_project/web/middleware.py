"""Middleware for health checks, and for serving behind reverse proxies."""

from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase
from django.template.response import SimpleTemplateResponse

from jobs.api.health import healthz, scheduling
from jobs.api.metrics import metrics

View = Callable[[HttpRequest], HttpResponseBase]

ROUTES: dict[str, View] = {"/healthz": healthz, "/healthz/scheduling": scheduling, "/metrics": metrics}


def health_checks(get_response: View) -> View:
    """Serve ROUTES before the Host check and the redirect to HTTPS: probes use whatever IP a process has."""

    def respond(request: HttpRequest) -> HttpResponseBase:
        response = ROUTES.get(request.path_info.removesuffix("/"), get_response)(request)
        return response.render() if isinstance(response, SimpleTemplateResponse) else response

    return respond


def proxy_check(get_response: View) -> View:
    """Explain a wrong proxy setup, where the redirect to HTTPS would otherwise loop for ever."""
    if not settings.SECURE_SSL_REDIRECT:
        raise MiddlewareNotUsed

    def respond(request: HttpRequest) -> HttpResponseBase:
        proxied = "HTTP_X_FORWARDED_PROTO" in request.META
        if proxied == bool(settings.TICKBOOK_PROXIES):
            return get_response(request)
        if proxied:
            hint = (
                "This request came through a proxy. Set TICKBOOK_PROXIES to the number of proxies, often 1."
            )
        else:
            hint = "Use the address in TICKBOOK_URL. If you did, have its proxy send X-Forwarded-Proto."
        return HttpResponseBadRequest(f"{hint}\n", content_type="text/plain; charset=utf-8")

    return respond
