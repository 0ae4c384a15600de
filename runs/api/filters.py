"""Fields for the query parameters of lists, and the filters of a list of runs."""

from datetime import UTC, datetime
from typing import Any

from rest_framework import serializers

from runs.formats.validation import TimestampField, choice_field
from runs.models.states import Status

INVALID_TIME = "Give a date and a time, such as 2027-01-31T09:00:00Z. Percent-encode a plus sign."


class TimeFilter(TimestampField):
    """A time without an offset is read in UTC."""

    def to_internal_value(self, value: Any) -> datetime:
        try:
            time = super().to_internal_value(value)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (serializers.ValidationError, OverflowError):
            raise serializers.ValidationError(INVALID_TIME) from None


class JobIdFilter(serializers.Serializer[Any]):
    job = serializers.IntegerField(min_value=1, max_value=2**63 - 1, required=False, help_text="A job's id.")


class RunFilter(JobIdFilter):
    status = choice_field(Status.values, required=False)
    queue = serializers.CharField(required=False, help_text="A queue's name.")
    since = TimeFilter(required=False, help_text="The earliest `scheduled_for`, inclusive.")
    until = TimeFilter(required=False, help_text="The latest `scheduled_for`, inclusive.")
