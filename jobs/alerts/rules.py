"""Who is told of what: the `alerts` of a job, or the default of its team."""

from typing import Any

from rest_framework import serializers as s

from jobs.models import AlertEvent
from runs import targets
from runs.errors import Invalid
from runs.inputs import StrictSerializer

Rules = dict[str, list[str]]

EVENTS = [AlertEvent.FAILED.value, AlertEvent.MISSED.value, AlertEvent.RECOVERED.value]
MOST_ADDRESSES = 20


class WebhookField(s.CharField):
    def to_internal_value(self, data: Any) -> str:
        try:
            return str(targets.clean({"type": "http", "url": data})["url"])
        except Invalid as error:
            raise s.ValidationError([message for _, message in error.flat()]) from None


class AlertsSerializer(StrictSerializer):
    on = s.ListField(
        child=s.ChoiceField(EVENTS, error_messages={"invalid_choice": f"Choose from: {', '.join(EVENTS)}."}),
        max_length=MOST_ADDRESSES,
        default=EVENTS,
    )
    emails = s.ListField(child=s.EmailField(max_length=254), max_length=MOST_ADDRESSES, default=[])
    webhooks = s.ListField(child=WebhookField(), max_length=MOST_ADDRESSES, default=[])

    def validate(self, attrs: Rules) -> Rules:
        return {
            "on": [event for event in EVENTS if event in attrs["on"]],
            "emails": list(dict.fromkeys(attrs["emails"])),
            "webhooks": list(dict.fromkeys(attrs["webhooks"])),
        }
