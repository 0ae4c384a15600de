"""Jobs and their events as JSON, and what the actions on a job take."""

from typing import Any

from rest_framework import serializers as s

from jobs.definitions import DefinitionSerializer
from jobs.models import Job, JobStatus
from runs.api.serializers import TextOrNull
from runs.inputs import InstantField, StrictSerializer


class JobSerializer(DefinitionSerializer):
    """For answers. What a caller sends goes to the operations as it is, and they read it."""

    id = s.IntegerField(read_only=True)
    team = s.CharField(source="team.name", required=False)
    status = s.ChoiceField(JobStatus.values, read_only=True)
    next_run_at = InstantField(read_only=True, allow_null=True)
    last_scheduled_at = InstantField(read_only=True, allow_null=True)
    created_at = InstantField(read_only=True)
    pause_reason = TextOrNull(read_only=True)
    paused_until = InstantField(read_only=True, allow_null=True)

    def to_representation(self, instance: Job) -> dict[str, Any]:
        shown = {"id": instance.pk, **super().to_representation(instance)}
        return shown | {name: shown[name] or None for name in ("key", "cron", "depends_on")}


class EventSerializer(s.Serializer[Any]):
    id = s.IntegerField()
    action = s.CharField()
    actor = s.CharField()
    at = InstantField()
    reason = TextOrNull()
    changes = s.DictField()


class PauseSerializer(StrictSerializer):
    reason = s.CharField(allow_blank=True, allow_null=True, default="")
    until = InstantField(allow_null=True, default=None)
    cancel_waiting = s.BooleanField(default=False)

    def validate_reason(self, reason: str | None) -> str:
        return reason or ""


class ResumeSerializer(StrictSerializer):
    backfill = s.BooleanField(default=False)


class RunNowSerializer(StrictSerializer):
    scheduled_for = InstantField(allow_null=True, default=None)


class BackfillSerializer(StrictSerializer):
    start = InstantField()
    end = InstantField()
    dry_run = s.BooleanField(default=False)
    force = s.BooleanField(default=False)
