"""`/healthz` and `/healthz/scheduling`. They need no login."""

import logging
from collections.abc import Callable

from django import db
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from jobs.monitoring import health
from runs.api.base import exempt_from_project_defaults
from runs.db import clock, disk
from runs.db.availability import describe_error, ping

logger = logging.getLogger(__name__)


@exempt_from_project_defaults
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """Return 200 if this process can reach its database, else 503."""
    return _respond(ping)


@exempt_from_project_defaults
@never_cache
def scheduling(request: HttpRequest) -> JsonResponse:
    """Return 200 if jobs are being fired and run, else 503 with the reasons."""
    return _respond(lambda: health.problems(clock.now()))


def _respond(find_problems: Callable[[], list[str] | None]) -> JsonResponse:
    try:
        problems = find_problems()
    except db.Error as error:
        # The cause names hosts and paths, so it goes to the log and not into the response.
        logger.warning("%s", describe_error(error))
        problems = [disk.problem(error) or "The database does not answer."]
    if problems:
        return JsonResponse({"status": "unavailable", "detail": " ".join(problems)}, status=503)
    return JsonResponse({"status": "ok"})
