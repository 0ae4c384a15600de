"""Alert rules: which events alert, and to which addresses. A job has its own, or uses its team's default."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from rest_framework import serializers

from jobs.models import AlertDefault, AlertEvent
from runs import targets
from runs.errors import Invalid
from runs.formats.validation import StrictSerializer

AlertRules = dict[str, list[str]]

EVENTS = [AlertEvent.FAILED.value, AlertEvent.MISSED.value, AlertEvent.RECOVERED.value]
MAX_ADDRESSES = 20
EMPTY_RULES: AlertRules = {"on": EVENTS, "emails": [], "webhooks": []}
_UNKNOWN_EVENT = f"Choose from: {', '.join(EVENTS)}."


class WebhookField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        try:
            return str(targets.clean({"type": "http", "url": data})["url"])
        except Invalid as error:
            raise serializers.ValidationError([message for _, message in error.flat()]) from None


class AlertsSerializer(StrictSerializer):
    on = serializers.ListField(
        child=serializers.ChoiceField(EVENTS, error_messages={"invalid_choice": _UNKNOWN_EVENT}),
        max_length=MAX_ADDRESSES,
        default=EVENTS,
    )
    emails = serializers.ListField(
        child=serializers.EmailField(max_length=254), max_length=MAX_ADDRESSES, default=[]
    )
    webhooks = serializers.ListField(child=WebhookField(), max_length=MAX_ADDRESSES, default=[])

    def validate(self, attrs: AlertRules) -> AlertRules:
        return {
            "on": [event for event in EVENTS if event in attrs["on"]],
            "emails": list(dict.fromkeys(attrs["emails"])),
            "webhooks": list(dict.fromkeys(attrs["webhooks"])),
        }


def team_defaults(team_ids: Iterable[int]) -> dict[int, AlertRules]:
    """Return the default rules by team id, for the teams that have some."""
    stored = AlertDefault.objects.filter(team_id__in=set(team_ids)).values_list("team_id", "alerts_json")
    return {team_id: json.loads(text) for team_id, text in stored}


def rules_by_job(jobs: Collection[Any]) -> dict[int, AlertRules]:
    """Return the rules that apply to each job by job id, in one query."""
    defaults = team_defaults(job.team_id for job in jobs)
    return {
        job.id: json.loads(job.alerts_json or "null") or defaults.get(job.team_id, EMPTY_RULES)
        for job in jobs
    }
