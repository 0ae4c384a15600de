"""The console's error page for a request that failed."""

import sys

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views import defaults

from runs.db import disk


def server_error(request: HttpRequest) -> HttpResponse:
    """Return Django's page for a 500, or a 503 that names the disk if that is the cause."""
    if not (problem := disk.problem(sys.exception())):  # Django calls this while it handles the error.
        return defaults.server_error(request)
    context = {"title": "Nothing can be saved", "why": f"{problem} Free some space there, and try again."}
    return HttpResponse(render_to_string("tickbook/error.html", context), status=503)
