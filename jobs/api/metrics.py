"""`/metrics`, for Prometheus."""

from typing import Any

from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from rest_framework.request import Request

from jobs.monitoring.prometheus import FleetCollector
from runs.access.callers import Caller
from runs.access.permissions import VIEW_METRICS
from runs.api.base import BaseView


class MetricsView(BaseView):
    schema: Any = None

    def get(self, request: Request) -> HttpResponse:
        Caller.of(request.user).require(VIEW_METRICS, "read the metrics")
        return HttpResponse(
            generate_latest(FleetCollector()), CONTENT_TYPE_PLAIN_0_0_4, headers={"Cache-Control": "no-store"}
        )


metrics = MetricsView.as_view()
