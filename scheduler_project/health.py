"""`/healthz`: can this process reach its database?"""

import logging
from collections.abc import Callable

from django import db
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.cache import never_cache

from runs.management.base import explain

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponseBase]


def middleware(get_response: View) -> View:
    """Answers ahead of the Host check, since probes address a process by whatever IP it has."""

    def respond(request: HttpRequest) -> HttpResponseBase:
        if request.path_info in ("/healthz", "/healthz/"):
            return healthz(request)
        return get_response(request)

    return respond


@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        with db.connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
    except db.Error as error:
        # The cause names hosts and paths, and this route needs no login.
        logger.warning("%s", explain(error))
        return JsonResponse({"status": "unavailable", "detail": "The database does not answer."}, status=503)
    return JsonResponse({"status": "ok"})
