"""`/healthz` and `/healthz/scheduling`. They need no login."""

import logging

from django import db
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from jobs.monitoring import health
from runs.api.exemptions import exempt_from_project_defaults
from runs.db import clock, disk
from runs.db.availability import describe_error, ping

logger = logging.getLogger(__name__)


@exempt_from_project_defaults
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """Can this process reach its database?"""
    try:
        ping()
    except db.Error as error:
        return _no_database(error)
    return _answer([])


@exempt_from_project_defaults
@never_cache
def scheduling(request: HttpRequest) -> JsonResponse:
    """Are jobs being fired and run?"""
    try:
        return _answer(health.problems(clock.now()))
    except db.Error as error:
        return _no_database(error)


def _no_database(error: db.Error) -> JsonResponse:
    logger.warning(
        "%s", describe_error(error)
    )  # The cause names hosts and paths, so it is not in the answer.
    return _answer([disk.problem(error) or "The database does not answer."])


def _answer(problems: list[str]) -> JsonResponse:
    if problems:
        return JsonResponse({"status": "unavailable", "detail": " ".join(problems)}, status=503)
    return JsonResponse({"status": "ok"})
