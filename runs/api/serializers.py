"""Runs, attempts and queues as JSON."""

from typing import Any

from rest_framework import serializers as s

from runs.inputs import InstantField, SecondsField, whole_if_can
from runs.states import Outcome, Status, Trigger


class TextOrNull(s.CharField):
    """The models keep an empty string for what is unset."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: Any) -> Any:
        return str(value) or None


class ChoiceOrNull(s.ChoiceField):
    def to_representation(self, value: Any) -> Any:
        return value or None


class AttemptSerializer(s.Serializer[Any]):
    number = s.IntegerField()
    worker = s.CharField()
    started_at = InstantField()
    finished_at = InstantField(allow_null=True)
    duration_seconds = SecondsField(allow_null=True)
    outcome = ChoiceOrNull(Outcome.values, allow_null=True)
    exit_code = s.IntegerField(allow_null=True)
    http_status = s.IntegerField(allow_null=True)
    output = s.CharField(allow_blank=True)
    error = s.CharField(allow_blank=True)


class RunSerializer(s.Serializer[Any]):
    id = s.IntegerField()
    job = s.IntegerField(source="job_id", allow_null=True)
    team = s.CharField(source="team.name", allow_null=True)
    queue = s.CharField()
    idempotency_key = s.CharField()
    scheduled_for = InstantField()
    due_at = InstantField()
    trigger = s.ChoiceField(Trigger.values)
    status = s.ChoiceField(Status.values)
    reason = TextOrNull()
    started_at = InstantField(allow_null=True)
    finished_at = InstantField(allow_null=True)
    skipped_count = s.IntegerField(allow_null=True)
    skipped_until = InstantField(allow_null=True)


class RunDetailSerializer(RunSerializer):
    result = s.JSONField(allow_null=True)
    target = s.JSONField(allow_null=True)
    attempts = AttemptSerializer(many=True)


class RateField(s.FloatField):
    def to_representation(self, value: Any) -> Any:
        return whole_if_can(value)


class QueueSerializer(s.Serializer[Any]):
    name = s.CharField(read_only=True)
    paused = s.BooleanField(required=False)
    max_running = s.IntegerField(required=False, allow_null=True)
    max_per_second = RateField(required=False, allow_null=True)
