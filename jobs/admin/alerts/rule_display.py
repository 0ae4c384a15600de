"""Alert rules, laid out to be read. A webhook's path is often its password, so only its host is shown."""

from typing import NamedTuple

from jobs.admin.jobs.form.alerts import EVENT_LABELS
from jobs.alerts.rules import AlertRules
from jobs.models import Alert, Channel


class Audience(NamedTuple):
    events: list[str]
    places: list[str]


def audience(rules: AlertRules | None) -> Audience | None:
    """None if nobody would be told of anything."""
    if not rules or not rules["on"] or not (rules["emails"] or rules["webhooks"]):
        return None
    hosts = [Alert(channel=Channel.WEBHOOK, address=url).place for url in rules["webhooks"]]
    return Audience([EVENT_LABELS[event] for event in rules["on"]], rules["emails"] + hosts)
