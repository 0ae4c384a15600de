"""Reading what callers send, strictly: an unknown field is a mistake, and every mistake names its field."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from rest_framework import serializers
from rest_framework.fields import empty

from runs.errors import Invalid
from runs.formats.timestamps import rfc3339

YEAR = 366 * 86400

_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", re.ASCII)
# DRF would read 5 as "5", "5" as 5 and "no" as false.
_JSON_TYPES: list[tuple[type, tuple[type, ...], str]] = [
    (serializers.CharField, (str,), "Give a string, in quotes."),
    (serializers.BooleanField, (bool,), "Give true or false."),
    (serializers.IntegerField, (int, float), "Give a whole number, without quotes."),
    (serializers.FloatField, (int, float), "Give a number, without quotes."),
]


class StrictSerializer(serializers.Serializer[Any]):
    # For fields that callers may well send, though they cannot be set: what to do in their place.
    hints: Mapping[str, str] = {}

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise serializers.ValidationError({"detail": ["Give a JSON object."]})
        # Only the given fields are looked at: each of thousands of jobs in a list has twenty defaults.
        fields, defaults, required, types = self._shape
        value, errors = dict(defaults), dict[str, Any]()
        for name in [*data, *(name for name in required if name not in data)]:
            if name not in fields:
                if len(errors) < 50:
                    errors[ascii(name)[:100].strip("'")] = [self.hints.get(name, "Unknown field.")]
                continue
            if name in types and data.get(name) is not None and not isinstance(data[name], types[name][0]):
                errors[name] = [types[name][1]]
                continue
            # DRF would check each entry first, and report on each.
            if isinstance(data.get(name), list) and len(data[name]) > self._max_entries.get(name, math.inf):
                errors[name] = [f"Give at most {self._max_entries[name]:,} entries."]
                continue
            try:
                value[name] = fields[name].run_validation(data.get(name, empty))
                if check := getattr(self, f"validate_{name}", None):
                    value[name] = check(value[name])
            except serializers.ValidationError as error:
                errors[name] = error.detail
        if errors:
            raise serializers.ValidationError(errors)
        return value

    @cached_property
    def _max_entries(self) -> dict[str, int]:
        return {
            name: field.max_length
            for name, field in self.fields.items()
            if isinstance(field, serializers.ListField) and field.max_length
        }

    @cached_property
    def _shape(self) -> tuple[dict[str, Any], dict[str, Any], list[str], dict[str, Any]]:
        fields = {name: field for name, field in self.fields.items() if not field.read_only}
        defaults = {name: field.default for name, field in fields.items() if field.default is not empty}
        types = {
            name: (given, message)
            for name, field in fields.items()
            for kind, given, message in _JSON_TYPES
            if isinstance(field, kind)
        }
        return fields, defaults, [name for name, field in fields.items() if field.required], types

    def read(self, data: Any) -> dict[str, Any]:
        """The validated data, or Invalid. It keeps no state, so one instance can read thousands."""
        try:
            return dict(self.run_validation([] if data is None else data))
        except serializers.ValidationError as error:
            raise Invalid(dict(error.detail)) from None  # type: ignore[arg-type]


class TimestampField(serializers.DateTimeField):
    """A time with no offset comes out naive, since only the caller knows the zone in which to read it."""

    def to_internal_value(self, value: Any) -> datetime:
        if isinstance(value, datetime):
            return value
        try:
            if isinstance(value, str) and _DATE_AND_TIME.match(text := value.strip().upper()):
                return datetime.fromisoformat(text)
        except ValueError:
            pass
        raise serializers.ValidationError("Give a date and a time, such as 2027-01-31T09:00:00Z.")

    def to_representation(self, value: datetime) -> str:
        return rfc3339(value)


class NumberField(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, bool) or not math.isfinite(seconds := super().to_internal_value(data)):
            self.fail("invalid")
        return int_if_whole(seconds)

    def to_representation(self, value: Any) -> Any:
        return int_if_whole(value)


def int_if_whole(number: float) -> float:
    return int(number) if number == int(number) else number


# How a run is attempted. A job and a backend's OPTIONS take the same.
timeout_field = partial(NumberField, min_value=0.001, max_value=YEAR, allow_null=True, default=3600)
stop_grace_field = partial(NumberField, min_value=0, max_value=86_400, default=10)
attempts_field = partial(serializers.IntegerField, min_value=1, max_value=1000, default=3)
backoff_field = partial(NumberField, min_value=0, max_value=YEAR, default=10)
longest_backoff_field = partial(backoff_field, default=3600)
