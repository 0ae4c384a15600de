"""A backend's OPTIONS. They have the names, the bounds and the defaults of a job's fields."""

from typing import Any, NamedTuple, Self

from rest_framework import serializers as s

from runs.access import DEFAULT_TEAM
from runs.errors import Invalid
from runs.inputs import SecondsField, StrictSerializer

_YEAR = 366 * 86400


class OptionsSerializer(StrictSerializer):
    team = s.CharField(max_length=150, default=DEFAULT_TEAM)
    max_attempts = s.IntegerField(min_value=1, max_value=1000, default=3)
    timeout_seconds = SecondsField(min_value=0.001, max_value=_YEAR, allow_null=True, default=3600)
    backoff_seconds = SecondsField(min_value=0, max_value=_YEAR, default=10)
    backoff_max_seconds = SecondsField(min_value=0, max_value=_YEAR, default=3600)


class Options(NamedTuple):
    team: str
    max_attempts: int
    timeout_seconds: float | None
    backoff_seconds: float
    backoff_max_seconds: float

    @classmethod
    def read(cls, given: Any) -> Self:
        """Raises Invalid."""
        if not isinstance(given, dict):
            raise Invalid({"its value": "Give a dict."})
        serializer = OptionsSerializer()
        serializer.hints = dict.fromkeys(given, f"Unknown option. There are: {', '.join(cls._fields)}.")
        return cls(**serializer.read(given))
