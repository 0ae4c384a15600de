"""Runs, attempts and queues as JSON."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers as s

from runs.api.openapi.error_schemas import ref
from runs.formats.validation import NumberField, StrictSerializer, TimestampField, int_if_whole
from runs.models.states import Outcome, Status, Trigger
from runs.targets.redaction import redact_target


class TextOrNullField(s.CharField):
    """The models keep an empty string for what is unset."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: Any) -> Any:
        return str(value) or None


class ChoiceOrNullField(s.ChoiceField):
    def to_representation(self, value: Any) -> Any:
        return value or None


@extend_schema_field(ref("Target"))
class RedactedTargetField(s.JSONField):
    def to_representation(self, value: Any) -> Any:
        return redact_target(value)


class AttemptSerializer(s.Serializer[Any]):
    number = s.IntegerField()
    worker = s.CharField()
    started_at = TimestampField()
    finished_at = TimestampField(allow_null=True)
    duration_seconds = NumberField(allow_null=True)
    outcome = ChoiceOrNullField(Outcome.values, allow_null=True)
    exit_code = s.IntegerField(allow_null=True)
    http_status = s.IntegerField(allow_null=True)
    output = s.CharField(allow_blank=True)
    error = s.CharField(allow_blank=True)

    meanings = {
        "number": "From 1. A retry goes on counting.",
        "outcome": "Null while the attempt is under way.",
        "output": "What the command or task printed, or the body of the response.",
    }


class RunSerializer(s.Serializer[Any]):
    id = s.IntegerField()
    job = s.IntegerField(source="job_id", allow_null=True)
    team = s.CharField(source="team.name", allow_null=True)
    queue = s.CharField()
    idempotency_key = s.CharField()
    scheduled_for = TimestampField()
    due_at = TimestampField()
    trigger = s.ChoiceField(Trigger.values)
    status = s.ChoiceField(Status.values)
    reason = TextOrNullField()
    started_at = TimestampField(allow_null=True)
    finished_at = TimestampField(allow_null=True)
    skipped_count = s.IntegerField(allow_null=True)
    skipped_until = TimestampField(allow_null=True)

    meanings = {
        "job": "Its job's id. A task that was enqueued has none.",
        "idempotency_key": "Opaque, and the same on every attempt.",
        "scheduled_for": "The fire time.",
        "due_at": "When the run may begin.",
        "reason": "Why it was skipped or cancelled, such as `overlap` or `misfire`. Expect new values.",
        "skipped_count": "How many fire times a skipped run stands for.",
        "skipped_until": "The last of them.",
        "result": "What a Python task returned.",
        "target": "With `***` for each credential that it holds as plain text.",
        "attempts": "Oldest first.",
    }


class RunDetailSerializer(RunSerializer):
    result = s.JSONField(allow_null=True)
    target = RedactedTargetField(allow_null=True)
    attempts = AttemptSerializer(many=True)


class RateField(s.FloatField):
    def to_representation(self, value: Any) -> Any:
        return int_if_whole(value)


class QueueSerializer(StrictSerializer):
    """For answers and the schema. What a caller sends goes to the operation as it is."""

    name = s.CharField(required=False)
    paused = s.BooleanField(required=False)
    dedicated = s.BooleanField(required=False)
    max_running = s.IntegerField(required=False, allow_null=True, min_value=1, max_value=1_000_000)
    max_per_second = RateField(required=False, allow_null=True, min_value=1e-5, max_value=1_000_000)

    meanings = {
        "name": "As in the address. It cannot be changed.",
        "paused": "No run of a paused queue begins.",
        "dedicated": "Only a worker that names the queue serves it; `*` does not.",
        "max_running": "The most runs at once, on all workers together. Null is no limit.",
        "max_per_second": "The most starts a second, on all workers together. Null is no limit.",
    }
