"""Validate what a caller sent, and complete it into a definition."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from rest_framework import serializers

from jobs import schedules
from jobs.alerts.rules import AlertsSerializer
from jobs.definitions.convert import definition_of
from jobs.definitions.fields import FIELDS, SCHEDULE_KINDS, TIME_FIELDS, TIMED_ONLY_FIELDS, Definition
from jobs.models import Job
from jobs.models.definition import KEY_PATTERN
from jobs.schedules.base import checked_instant
from runs import targets
from runs.backend.task_targets import target_defaults
from runs.errors import Invalid
from runs.formats.validation import StrictModelSerializer

MAX_UPSTREAMS = 1000
_OPTIONAL: dict[str, Any] = {"allow_null": True, "default": None}


class TargetField(serializers.JSONField):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        try:
            return targets.clean(data)
        except Invalid as error:
            raise serializers.ValidationError(error.errors["target"]) from None


class JobReferenceField(serializers.JSONField):
    """A job's id or key."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, float) and data.is_integer():  # JSON has only one type of number.
            data = int(data)
        if (type(data) is int and 0 < data < 2**63) or (isinstance(data, str) and KEY_PATTERN.match(data)):
            return data
        raise serializers.ValidationError("Give a job's id as a number, or its key as a string.")


class DefinitionSerializer(StrictModelSerializer):
    """Declares only what is not a plain column. The other fields come from the model."""

    team = serializers.CharField(max_length=150, **_OPTIONAL)
    depends_on = serializers.ListField(
        child=JobReferenceField(),
        max_length=MAX_UPSTREAMS,
        help_text="Jobs of the same team, by id or key. It fires each time that all have succeeded again.",
        **_OPTIONAL,
    )
    target = TargetField(
        help_text="What to run. A Python task's queue, priority and backend options are the job's defaults."
    )
    alerts = AlertsSerializer(
        help_text="Who is alerted, and when. Null means the team's default.", **_OPTIONAL
    )
    version = serializers.IntegerField(
        min_value=0,
        help_text="Each edit raises it. Send it to have your edit refused if another came first.",
        **_OPTIONAL,
    )

    hints = {
        "status": "This is read-only. Pause, resume or cancel the job to change it.",
        **dict.fromkeys(("pause_reason", "paused_until"), "This is read-only. Pause the job to set it."),
        **dict.fromkeys(("id", "next_run_at", "last_scheduled_at", "created_at"), "This is read-only."),
    }

    class Meta:
        model = Job
        fields: tuple[str, ...] = (*FIELDS, "team", "version")
        extra_kwargs = {
            "name": _OPTIONAL,
            "key": _OPTIONAL,
            # `jobs.schedules` checks these two, and its errors say more than that a value is too long.
            "cron": {**_OPTIONAL, "max_length": None},
            "timezone": {"max_length": None},
        }

    def validate(self, attrs: Definition) -> Definition:
        attrs["depends_on"] = attrs["depends_on"] or None
        attrs["name"] = attrs["name"] or attrs["key"]
        if not attrs["name"]:
            raise serializers.ValidationError({"name": "Give the job a name, or a key to serve as one."})
        kinds = [kind for kind in SCHEDULE_KINDS if attrs[kind] is not None]
        if len(kinds) != 1:
            message = f"Give exactly one of {', '.join(SCHEDULE_KINDS)}."
            raise serializers.ValidationError(dict.fromkeys(kinds or SCHEDULE_KINDS, message))
        if attrs["depends_on"] and (timed := [name for name in TIMED_ONLY_FIELDS if attrs[name]]):
            message = "A job that follows others has no times of its own."
            raise serializers.ValidationError(dict.fromkeys(timed, message))
        return attrs


_serializer = DefinitionSerializer()  # It is shared, because building its fields is slow.


def parse(data: Any) -> Definition:
    """Return a whole definition, or raise Invalid. Omitted fields get their task's values, else the defaults.

    Besides FIELDS, the result has `team`, `version`, and `local_run_at`: whether `run_at` had no offset.
    """
    definition = _serializer.read(data)
    of_task = target_defaults(definition["target"])
    if any(name not in data and definition[name] != value for name, value in of_task.items()):
        definition = _serializer.read({**of_task, **data})
    definition["local_run_at"] = bool(definition["run_at"] and not definition["run_at"].tzinfo)
    with schedule_errors():
        resolve_times(definition, TIME_FIELDS)
        if definition["cron"]:
            definition["cron"] = schedules.normalize_cron(definition["cron"])
    return definition


def parse_patch(job: Job, changes: Any) -> Definition:
    """Return the job's definition with some fields changed. One kind of schedule replaces any other."""
    if not isinstance(changes, Mapping):
        return parse(changes)  # This raises the usual error.
    current = definition_of(job)
    if any(changes.get(kind) for kind in SCHEDULE_KINDS):
        current |= dict.fromkeys(SCHEDULE_KINDS)
    return parse({**current, **changes})


def resolve_times(values: dict[str, Any], names: Iterable[str]) -> None:
    """Normalize `values["timezone"]`, and convert the named times to UTC. May raise ScheduleError."""
    zone = values["timezone"] = schedules.zone_name(values["timezone"])
    for name in names:
        values[name] = values[name] and resolve_time(values[name], zone, name)


def resolve_time(time: datetime, zone: str, field: str) -> datetime:
    """Return the time in UTC, or raise Invalid for `field`. A time without an offset is read in `zone`."""
    with schedule_errors():
        return checked_instant(field, time) if time.tzinfo else schedules.to_utc(time, zone, field=field)


@contextmanager
def schedule_errors() -> Iterator[None]:
    """Turn a ScheduleError into Invalid, under the field that it names."""
    try:
        yield
    except schedules.ScheduleError as error:
        raise Invalid({error.field: error.message}) from None
