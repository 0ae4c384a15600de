"""Who is told of what: the `alerts` of a job, or the default of its team."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from rest_framework import serializers as s

from jobs.models import AlertDefault, AlertEvent
from runs import targets
from runs.errors import Invalid
from runs.formats.validation import StrictSerializer

AlertRules = dict[str, list[str]]

EVENTS = [AlertEvent.FAILED.value, AlertEvent.MISSED.value, AlertEvent.RECOVERED.value]
MAX_ADDRESSES = 20
EMPTY_RULES: AlertRules = {"on": EVENTS, "emails": [], "webhooks": []}


class WebhookField(s.CharField):
    def to_internal_value(self, data: Any) -> str:
        try:
            return str(targets.clean({"type": "http", "url": data})["url"])
        except Invalid as error:
            raise s.ValidationError([message for _, message in error.flat()]) from None


class AlertsSerializer(StrictSerializer):
    on = s.ListField(
        child=s.ChoiceField(EVENTS, error_messages={"invalid_choice": f"Choose from: {', '.join(EVENTS)}."}),
        max_length=MAX_ADDRESSES,
        default=EVENTS,
    )
    emails = s.ListField(child=s.EmailField(max_length=254), max_length=MAX_ADDRESSES, default=[])
    webhooks = s.ListField(child=WebhookField(), max_length=MAX_ADDRESSES, default=[])

    def validate(self, attrs: AlertRules) -> AlertRules:
        return {
            "on": [event for event in EVENTS if event in attrs["on"]],
            "emails": list(dict.fromkeys(attrs["emails"])),
            "webhooks": list(dict.fromkeys(attrs["webhooks"])),
        }


def team_defaults(team_ids: Iterable[int]) -> dict[int, AlertRules]:
    stored = AlertDefault.objects.filter(team_id__in=set(team_ids)).values_list("team_id", "alerts_json")
    return {team_id: json.loads(text) for team_id, text in stored}


def rules_by_job(jobs: Collection[Any]) -> dict[int, AlertRules]:
    defaults = team_defaults(job.team_id for job in jobs)
    return {
        job.id: json.loads(job.alerts_json or "null") or defaults.get(job.team_id, EMPTY_RULES)
        for job in jobs
    }
