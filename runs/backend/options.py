"""Validates a backend's OPTIONS. They have the names, bounds and defaults of a job's fields."""

from typing import Any

from django.core.exceptions import ImproperlyConfigured
from rest_framework import serializers

from runs.access.callers import DEFAULT_TEAM
from runs.errors import Invalid
from runs.formats.validation import StrictModelSerializer
from runs.models import Run


class OptionsSerializer(StrictModelSerializer):
    team = serializers.CharField(max_length=150, default=DEFAULT_TEAM)

    class Meta:
        model = Run
        fields = (
            "team",
            "max_attempts",
            "timeout_seconds",
            "stop_grace_seconds",
            "backoff_seconds",
            "backoff_max_seconds",
        )


def parse_options(alias: str, options: Any) -> dict[str, Any]:
    """Return the options with their defaults. Raise ImproperlyConfigured, with a line for each error."""
    setting = f"TASKS[{alias!r}]['OPTIONS']"
    if not isinstance(options, dict):
        raise ImproperlyConfigured(f"{setting}, its value: Give a dict.")
    serializer = OptionsSerializer()
    serializer.hints = dict.fromkeys(options, f"Unknown option. There are: {', '.join(serializer.fields)}.")
    try:
        return serializer.read(options)
    except Invalid as error:
        lines = (f"{setting}, {name}: {why}" for name, why in error.flat())
        raise ImproperlyConfigured("\n".join(lines)) from None
