"""`preview/`: the fire times of a schedule, with nothing stored."""

from datetime import datetime
from itertools import islice
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers as s
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import definitions, schedules
from jobs.api.openapi import examples
from jobs.api.serializers import JobSerializer
from jobs.models import Job
from jobs.scheduler.timetable import schedule_of
from runs.api.base import BaseViewSet
from runs.db import clock
from runs.formats import timestamps
from runs.formats.validation import StrictSerializer, TimestampField

MAX_PREVIEW_TIMES = 1000


class PreviewSerializer(StrictSerializer):
    cron = s.CharField(allow_null=True, default=None)
    every_seconds = s.IntegerField(
        min_value=1, max_value=definitions.MAX_INTERVAL_SECONDS, allow_null=True, default=None
    )
    run_at = TimestampField(allow_null=True, default=None)
    timezone = s.CharField(default="UTC")
    starts_at = TimestampField(allow_null=True, default=None)
    ends_at = TimestampField(allow_null=True, default=None)
    after = TimestampField(allow_null=True, default=None)
    count = s.IntegerField(min_value=1, max_value=MAX_PREVIEW_TIMES, default=5)

    needs_a_field = True  # though none is required by itself
    meanings = {**JobSerializer.meanings, "after": "Exclusive; by default now.", "count": "How many times."}


class FireTimesSerializer(s.Serializer[Any]):
    times = s.ListField(child=TimestampField())
    description = s.CharField()
    warnings = s.ListField(child=s.CharField())

    meanings = {
        "description": "The schedule in words.",
        "warnings": "Among them, one for each time that a clock change touches.",
    }


class PreviewViewSet(BaseViewSet):
    serializer_class = PreviewSerializer
    needs = {"create": None}

    @extend_schema(
        "preview_schedule",
        summary="Preview a schedule",
        responses={200: FireTimesSerializer},
        examples=examples.PREVIEWS,
    )
    def create(self, request: Request) -> Response:
        """The fire times of a job that is created at `after`. Nothing is stored."""
        given = self.read(PreviewSerializer)
        with definitions.schedule_errors():
            zone = given["timezone"] = schedules.zone_name(given["timezone"])
            for name in (*definitions.TIME_FIELDS, "after"):
                given[name] = given[name] and definitions.resolve_time(given[name], zone, name)
            after: datetime = given.pop("after") or clock.now()
            count = given.pop("count")
            # The schedule of a job made at `after`, so that an interval's grid is the one it would have.
            schedule = schedule_of(Job(**given | {"cron": given["cron"] or ""}, created_at=after))
            times = list(islice((t for t in schedule.between(after, schedules.LATEST) if t > after), count))
        warnings = [*schedule.warnings, *schedules.clock_change_notes(schedule, times)]
        if not times:
            warnings.append(f"It has no fire time after {timestamps.rfc3339(after)}.")
        found = {"times": times, "description": schedule.describe(), "warnings": warnings}
        return Response(FireTimesSerializer(found).data)
