"""`preview/`: the fire times of a schedule, before there is a job."""

from datetime import datetime
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import definitions, schedules
from jobs.api.openapi import examples
from jobs.definitions.fields import SCHEDULE, TIME_FIELDS
from jobs.models import Job
from jobs.scheduler.job_timing import schedule_of
from runs.api.base import BaseViewSet
from runs.api.openapi.route_schema import route
from runs.db import clock
from runs.formats.timestamps import rfc3339
from runs.formats.validation import StrictModelSerializer, TimestampField

MAX_PREVIEW_TIMES = 1000


class PreviewSerializer(StrictModelSerializer):
    after = TimestampField(allow_null=True, default=None, help_text="Exclusive. By default now.")
    count = serializers.IntegerField(
        min_value=1, max_value=MAX_PREVIEW_TIMES, default=5, help_text="How many fire times to return."
    )

    body_required = True  # No single field is required, but one kind of schedule is.

    class Meta(definitions.DefinitionSerializer.Meta):
        fields = (*SCHEDULE, "after", "count")


class FireTimesSerializer(serializers.Serializer[Any]):
    times = serializers.ListField(child=TimestampField())
    description = serializers.CharField(help_text="The schedule in words.")
    warnings = serializers.ListField(
        child=serializers.CharField(),
        help_text="These include one for each time that a clock change affects.",
    )


class PreviewViewSet(BaseViewSet):
    serializer_class = PreviewSerializer
    action_permissions = {"create": None}

    @route(
        "preview_schedule",
        "Preview a schedule",
        responses={200: FireTimesSerializer},
        examples=examples.PREVIEWS,
    )
    def create(self, request: Request) -> Response:
        """Returns the fire times that a job would have if it were created at `after`. Nothing is stored."""
        values = self.validate_body(PreviewSerializer)
        with definitions.schedule_errors():
            definitions.resolve_times(values, [*(name for name in TIME_FIELDS if name in values), "after"])
            after: datetime = values.pop("after") or clock.now()
            count = values.pop("count")
            # An interval counts from its job's creation.
            schedule = schedule_of(Job(**values | {"cron": values["cron"] or ""}, created_at=after))
            times, warnings = schedules.preview(schedule, after + schedules.MICROSECOND, count)
        if not times:
            warnings.append(f"It has no fire time after {rfc3339(after)}.")
        preview = {"times": times, "description": schedule.describe(), "warnings": warnings}
        return Response(FireTimesSerializer(preview).data)
