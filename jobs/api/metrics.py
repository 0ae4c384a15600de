"""`/metrics`"""

from typing import Any

from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from rest_framework.request import Request

from jobs.metrics import Fleet
from runs.access import Caller
from runs.api.base import Endpoint
from runs.permissions import VIEW_METRICS


class Metrics(Endpoint):
    schema: Any = None

    def get(self, request: Request) -> HttpResponse:
        Caller.of(request.user).require(VIEW_METRICS, "read the metrics")
        return HttpResponse(
            generate_latest(Fleet()), CONTENT_TYPE_PLAIN_0_0_4, headers={"Cache-Control": "no-store"}
        )


metrics = Metrics.as_view()
