"""Formats alert rules for a page. A webhook's path is often its password, so only its host is shown."""

from typing import NamedTuple

from jobs.admin.jobs.form.alerts import EVENT_LABELS
from jobs.definitions.alert_rules import AlertRules
from jobs.models import Alert, Channel


class RuleSummary(NamedTuple):
    events: list[str]
    recipients: list[str]


def summarize_rules(rules: AlertRules | None) -> RuleSummary | None:
    """Return the rules' events and recipients, or None if they would never send an alert."""
    if not rules or not rules["on"] or not (rules["emails"] or rules["webhooks"]):
        return None
    hosts = [Alert(channel=Channel.WEBHOOK, address=url).place for url in rules["webhooks"]]
    return RuleSummary([EVENT_LABELS[event] for event in rules["on"]], rules["emails"] + hosts)
