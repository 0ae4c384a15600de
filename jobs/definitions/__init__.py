"""A job's definition: the fields that its owner writes, as the API, the admin and files all give them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any

from rest_framework import serializers as s

from jobs import schedules
from jobs.alerts.rules import AlertsSerializer
from jobs.models import Job
from jobs.schedules.base import checked_instant
from jobs.schedules.misfire import Misfire
from runs import targets
from runs.backend.task_targets import target_defaults
from runs.errors import Invalid
from runs.formats import validation
from runs.formats.storable import compact_json
from runs.formats.timestamps import rfc3339
from runs.formats.validation import StrictSerializer, TimestampField, int_if_whole
from runs.models.states import Overlap
from runs.queue.operations import QUEUE_NAME, QUEUE_NAME_RULE

Definition = dict[str, Any]  # has each of FIELDS; instants are datetimes, and what is unset is None

SCHEDULE_KINDS = ("cron", "every_seconds", "run_at", "depends_on")
TIME_FIELDS = ("run_at", "starts_at", "ends_at")
FIELDS = (
    *("name", "key", *SCHEDULE_KINDS, "timezone", "starts_at", "ends_at", "target", "queue", "priority"),
    *("timeout_seconds", "stop_grace_seconds", "max_attempts", "backoff_seconds", "backoff_max_seconds"),
    *("misfire", "misfire_grace_seconds", "overlap", "jitter_seconds", "alerts"),
)
KEY_PATTERN = re.compile(r"\A[A-Za-z0-9][A-Za-z0-9._:@-]{0,199}\Z")
KEY_RULE = "Use up to 200 letters, digits and . _ : @ -, beginning with a letter or a digit."
MAX_UPSTREAMS = 1000
MAX_INTERVAL_SECONDS = 100 * validation.YEAR
_COLUMNS = tuple(name for name in FIELDS if name not in ("key", "cron", "depends_on", "target", "alerts"))


class TargetField(s.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        try:
            return targets.clean(data)
        except Invalid as error:
            raise s.ValidationError(error.errors["target"]) from None

    def to_representation(self, value: Any) -> Any:
        return value


class JobReferenceField(s.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> int | str:
        if isinstance(data, float) and data.is_integer():  # JSON has one type of number
            data = int(data)
        if (type(data) is int and 0 < data < 2**63) or (isinstance(data, str) and KEY_PATTERN.match(data)):
            return data
        raise s.ValidationError("Give a job's id as a number, or its key as a string.")

    def to_representation(self, value: Any) -> Any:
        return value


def _optional(**more: Any) -> dict[str, Any]:
    return {"allow_null": True, "default": None, **more}


def _choice(values: list[str], default: str) -> s.ChoiceField:
    message = f"Choose one of: {', '.join(values)}."
    return s.ChoiceField(values, default=default, error_messages={"invalid_choice": message})


class DefinitionSerializer(StrictSerializer):
    name = s.CharField(max_length=200, **_optional())
    key = s.RegexField(
        KEY_PATTERN, trim_whitespace=False, error_messages={"invalid": KEY_RULE}, **_optional()
    )
    team = s.CharField(max_length=150, **_optional())
    cron = s.CharField(**_optional())
    every_seconds = s.IntegerField(min_value=1, max_value=MAX_INTERVAL_SECONDS, **_optional())
    run_at = TimestampField(**_optional())
    depends_on = s.ListField(child=JobReferenceField(), max_length=MAX_UPSTREAMS, **_optional())
    timezone = s.CharField(default="UTC")
    starts_at = TimestampField(**_optional())
    ends_at = TimestampField(**_optional())
    target = TargetField()
    queue = s.RegexField(
        QUEUE_NAME, default="default", trim_whitespace=False, error_messages={"invalid": QUEUE_NAME_RULE}
    )
    priority = s.IntegerField(min_value=-1_000_000, max_value=1_000_000, default=0)
    timeout_seconds = validation.timeout_field()
    stop_grace_seconds = validation.stop_grace_field()
    max_attempts = validation.attempts_field()
    backoff_seconds = validation.backoff_field()
    backoff_max_seconds = validation.longest_backoff_field()
    misfire = _choice([policy.value for policy in Misfire], Misfire.RUN_ALL.value)
    misfire_grace_seconds = s.IntegerField(min_value=0, max_value=validation.YEAR, default=60)
    overlap = _choice(Overlap.values, Overlap.ALLOW.value)
    jitter_seconds = s.IntegerField(min_value=0, max_value=validation.YEAR, default=0)
    alerts = AlertsSerializer(**_optional())
    version = s.IntegerField(min_value=0, **_optional())

    hints = {
        "status": "This is read-only. Pause, resume or cancel the job to change it.",
        **dict.fromkeys(("pause_reason", "paused_until"), "This is read-only. Pause the job to set it."),
        **dict.fromkeys(("id", "next_run_at", "last_scheduled_at", "created_at"), "This is read-only."),
    }

    def validate(self, attrs: Definition) -> Definition:
        attrs["depends_on"] = attrs["depends_on"] or None
        attrs["name"] = attrs["name"] or attrs["key"]
        if not attrs["name"]:
            raise s.ValidationError({"name": "Give the job a name, or a key to serve as one."})
        given = [kind for kind in SCHEDULE_KINDS if attrs[kind] is not None]
        if len(given) != 1:
            raise s.ValidationError(
                dict.fromkeys(given or SCHEDULE_KINDS, f"Give exactly one of {', '.join(SCHEDULE_KINDS)}.")
            )
        timed = [name for name in ("starts_at", "ends_at", "jitter_seconds") if attrs[name]]
        if attrs["depends_on"] and timed:
            raise s.ValidationError(
                dict.fromkeys(timed, "A job that follows others has no times of its own.")
            )
        return attrs


def parse(data: Any) -> Definition:
    """Return a whole definition. What is left out is as its task has it, or else a default. Raises Invalid.

    Beside its fields it has `team`, `version` and `local_run_at`: whether `run_at` came without an offset.
    """
    definition = _serializer().read(data)
    terms = target_defaults(definition["target"])
    if any(name not in data and definition[name] != value for name, value in terms.items()):
        definition = _serializer().read({**terms, **data})
    definition["local_run_at"] = bool(definition["run_at"] and not definition["run_at"].tzinfo)
    with schedule_errors():
        zone = definition["timezone"] = schedules.zone_name(definition["timezone"])
        for name in TIME_FIELDS:
            definition[name] = definition[name] and resolve_time(definition[name], zone, name)
        if definition["cron"]:
            definition["cron"] = schedules.normalize_cron(definition["cron"])
    return definition


def parse_patch(job: Job, changes: Any) -> Definition:
    """The job's definition with some fields changed. Naming one kind of schedule unsets the others."""
    if not isinstance(changes, Mapping):
        return parse(changes)
    current = definition_of(job)
    if any(changes.get(kind) for kind in SCHEDULE_KINDS):
        current |= dict.fromkeys(SCHEDULE_KINDS)
    return parse({**current, **changes})


def definition_of(job: Job) -> Definition:
    definition = {name: getattr(job, name) for name in FIELDS}
    for name in ("key", "cron", "depends_on"):
        definition[name] = definition[name] or None
    return definition


def to_columns(definition: Definition) -> dict[str, Any]:
    """The values of a Job's fields. Its dependencies are rows of their own."""
    target = definition["target"]
    return {
        **{name: definition[name] for name in _COLUMNS},
        "key": definition["key"] or "",
        "cron": definition["cron"] or "",
        "kind": target["type"],
        "target_json": compact_json(target),
        "alerts_json": compact_json(definition["alerts"]) if definition["alerts"] else "",
    }


def differences(before: Definition, after: Definition) -> dict[str, dict[str, Any]]:
    """As JSON, for the audit trail."""
    # Targets are compared as text: to Python, true equals 1 and the order of keys is nothing.
    changed = [name for name in FIELDS if before[name] != after[name] or name == "target"]
    if compact_json(before["target"]) == compact_json(after["target"]):
        changed.remove("target")
    return {name: {"before": _plain(before[name]), "after": _plain(after[name])} for name in changed}


def resolve_time(given: datetime, zone: str, field: str) -> datetime:
    """The instant in UTC. A time with no offset is read in the job's zone."""
    with schedule_errors():
        return checked_instant(field, given) if given.tzinfo else schedules.to_utc(given, zone, field=field)


@contextmanager
def schedule_errors() -> Iterator[None]:
    try:
        yield
    except schedules.ScheduleError as error:
        raise Invalid({error.field: error.message}) from None


@cache
def _serializer() -> DefinitionSerializer:
    return DefinitionSerializer()


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return rfc3339(value)
    return int_if_whole(value) if isinstance(value, float) else value
