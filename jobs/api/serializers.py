"""Jobs and their events as JSON, and what the actions on a job take."""

from typing import Any

from rest_framework import serializers as s

from jobs.definitions import DefinitionSerializer
from jobs.definitions.redaction import redact_edit, visible_alerts, visible_target
from jobs.models import AuditAction, AuditEvent, Job, JobStatus
from jobs.operations.lifecycle import MAX_REASON_LENGTH
from runs.api.serializers import TextOrNullField
from runs.formats.validation import StrictSerializer, TimestampField


class JobSerializer(DefinitionSerializer):
    """For answers and the schema. What a caller sends goes to the operations as it is, and they read it."""

    id = s.IntegerField(read_only=True)
    team = s.CharField(source="team.name", max_length=150, allow_null=True, required=False)
    status = s.ChoiceField(JobStatus.values, read_only=True)
    next_run_at = TimestampField(read_only=True, allow_null=True)
    last_scheduled_at = TimestampField(read_only=True, allow_null=True)
    created_at = TimestampField(read_only=True)
    pause_reason = TextOrNullField(read_only=True)
    paused_until = TimestampField(read_only=True, allow_null=True)

    meanings = {
        "name": "By default the key. A job needs one of the two.",
        "key": "Your own id for the job, unique in its team.",
        "team": "By default your only team, or `default` for a superuser. It cannot be changed.",
        "cron": "Five fields, or an alias such as `@daily`.",
        "every_seconds": "An interval, on a grid that begins at `starts_at`, or else at the job's creation.",
        "run_at": "One instant. A past one follows `misfire`.",
        "depends_on": "Jobs of the same team, by id or key. It fires once each has succeeded anew.",
        "timezone": "An IANA name. `cron`, and any time that is sent without an offset, are read in it.",
        "starts_at": "No fire time lies before this.",
        "ends_at": "No fire time lies after this.",
        "target": "What to run. A Python task's queue, priority and backend options are the job's defaults.",
        "queue": "Only workers that serve this queue take its runs.",
        "priority": "Within the queue, higher goes first.",
        "timeout_seconds": "For one attempt. Null is no limit.",
        "stop_grace_seconds": "From the request to stop a command or task until it is killed.",
        "max_attempts": "Counting the first. With 1, a run never begins twice.",
        "backoff_seconds": "The wait before the first retry. It then doubles.",
        "backoff_max_seconds": "The wait stops doubling here.",
        "misfire": "What becomes of fire times that were missed.",
        "misfire_grace_seconds": "A run that has not begun this long after it was due is missed.",
        "overlap": "What becomes of a run that is due while an earlier one is unfinished.",
        "jitter_seconds": "Delays the job by a stable amount up to this.",
        "alerts": "Who is told of what. Null is the team's default.",
        "version": "Rises with each edit. Send it to have your edit refused if another came first.",
        "status": "A job with nothing left to fire is `completed`.",
        "paused_until": "When it resumes by itself.",
    }

    def to_representation(self, instance: Job) -> dict[str, Any]:
        shown = {"id": instance.pk, **super().to_representation(instance)}
        if request := self.context.get("request"):  # There is none in the terminal, which may read all.
            shown["target"] = visible_target(request.user, instance, shown["target"])
            shown["alerts"] = visible_alerts(request.user, shown["alerts"])
        return shown | {name: shown[name] or None for name in ("key", "cron", "depends_on")}


class KeyedJobSerializer(JobSerializer):
    """For the schema: the address gives the key, and with it a name."""


class EventSerializer(s.Serializer[Any]):
    id = s.IntegerField()
    action = s.CharField()
    actor = s.CharField()
    at = TimestampField()
    reason = TextOrNullField()
    changes = s.DictField()

    meanings = {
        "action": "Such as `created`, `edited` or `paused`. Expect new values.",
        "actor": "A user name.",
        "changes": "For an edit, `before` and `after` under each field. Else the action's particulars.",
    }

    def to_representation(self, instance: AuditEvent) -> dict[str, Any]:
        shown = super().to_representation(instance)
        if (
            instance.action == AuditAction.EDITED
        ):  # During an upgrade, the old release still records credentials.
            shown["changes"] = redact_edit(shown["changes"])
        return shown


class PauseSerializer(StrictSerializer):
    reason = s.CharField(max_length=MAX_REASON_LENGTH, allow_blank=True, allow_null=True, default="")
    until = TimestampField(allow_null=True, default=None)
    cancel_waiting = s.BooleanField(default=False)
    replace = s.BooleanField(default=False)

    meanings = {
        "until": "When it resumes by itself, without backfill.",
        "cancel_waiting": "Also cancel its runs that are waiting.",
        "replace": "If it is paused already, replace that pause's reason and end, even with none.",
    }

    def validate_reason(self, reason: str | None) -> str:
        return reason or ""


class ResumeSerializer(StrictSerializer):
    backfill = s.BooleanField(default=False)

    meanings = {"backfill": "Also run the fire times of the pause, by the schedule that it had at each time."}


class RunNowSerializer(StrictSerializer):
    scheduled_for = TimestampField(allow_null=True, default=None)

    meanings = {"scheduled_for": "The fire time that the target is told, by default now. It is due at once."}


class BackfillSerializer(StrictSerializer):
    start = TimestampField()
    end = TimestampField()
    dry_run = s.BooleanField(default=False)
    force = s.BooleanField(default=False)

    meanings = {
        "start": "Inclusive.",
        "end": "Inclusive, and not in the future.",
        "dry_run": "Only count.",
        "force": "Go ahead though the history of these times was pruned, so that they may have run already.",
    }


class BackfilledSerializer(s.Serializer[Any]):
    count = s.IntegerField()

    meanings = {"count": "How many fire times were given a run, or would be."}
