"""Middleware that serves health checks and metrics before the Host check and the redirect to HTTPS.

Probes and scrapers address a process by whatever IP address it has.
"""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase
from django.template.response import SimpleTemplateResponse

from jobs.api.health import healthz, scheduling
from jobs.api.metrics import metrics

View = Callable[[HttpRequest], HttpResponseBase]

ROUTES: dict[str, View] = {"/healthz": healthz, "/healthz/scheduling": scheduling, "/metrics": metrics}


def middleware(get_response: View) -> View:
    def respond(request: HttpRequest) -> HttpResponseBase:
        response = ROUTES.get(request.path_info.removesuffix("/"), get_response)(request)
        return response.render() if isinstance(response, SimpleTemplateResponse) else response

    return respond
