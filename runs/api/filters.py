"""The filters of a list of runs, and kinds of filter whose errors say what to give."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import django_filters
from django import forms
from rest_framework.exceptions import ValidationError

from runs.formats.validation import TimestampField
from runs.models import Run
from runs.models.states import Status

INVALID_TIME = "Give a date and a time, such as 2027-01-31T09:00:00Z. Percent-encode a plus sign."


class _InstantFormField(forms.Field):
    def to_python(self, value: Any) -> datetime | None:
        if not value:
            return None
        try:
            instant = TimestampField().to_internal_value(value)
            return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
        except (ValidationError, OverflowError):
            raise forms.ValidationError(INVALID_TIME) from None


class TimeFilter(django_filters.IsoDateTimeFilter):  # type: ignore[misc]
    field_class = _InstantFormField


class IdFilter(django_filters.NumberFilter):  # type: ignore[misc]
    field_class = forms.IntegerField

    def get_max_validator(self) -> None:
        """The field has bounds of its own."""


def choice_filter(values: Sequence[str]) -> Any:
    return django_filters.ChoiceFilter(
        choices=[(value, value) for value in values],
        null_label=None,
        error_messages={"invalid_choice": f"Choose one of: {', '.join(values)}."},
    )


class RunFilter(django_filters.FilterSet):  # type: ignore[misc]
    job = IdFilter("job_id", min_value=1, max_value=2**63 - 1, help_text="A job's id.")
    status = choice_filter(Status.values)
    queue = django_filters.CharFilter(help_text="A queue's name.")
    since = TimeFilter("scheduled_for", "gte", help_text="The earliest `scheduled_for`, inclusive.")
    until = TimeFilter("scheduled_for", "lte", help_text="The latest `scheduled_for`, inclusive.")

    class Meta:
        model = Run
        fields = ()
