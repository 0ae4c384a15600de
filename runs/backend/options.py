"""A backend's OPTIONS. They have the names, the bounds and the defaults of a job's fields."""

from typing import Any, NamedTuple, Self

from rest_framework import serializers as s

from runs.access.callers import DEFAULT_TEAM
from runs.errors import Invalid
from runs.formats.validation import StrictModelSerializer
from runs.models import Run


class BackendOptions(NamedTuple):
    team: str
    max_attempts: int
    timeout_seconds: float | None
    stop_grace_seconds: float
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


class OptionsSerializer(StrictModelSerializer):
    team = s.CharField(max_length=150, default=DEFAULT_TEAM)

    class Meta:
        model = Run
        fields = BackendOptions._fields
