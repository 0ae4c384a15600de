"""The text and JSON of alerts. Many alerts for one address are one message, so an outage is no flood."""

import html
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from django.urls import NoReverseMatch, reverse

from jobs.models import Alert, AlertEvent
from runs.conf import conf
from runs.formats.humanize import escape_controls
from runs.formats.timestamps import rfc3339
from runs.targets.redaction import redact_text

_MAX_SEPARATE = 10  # If more alerts than this are due for one address, they are sent as one message.
_MAX_LISTED = 30
_MAX_BYTES = 500_000  # Web servers commonly refuse a body over 1 MB.
_BYTES_PER_ALERT = 400  # The rough size of an alert's JSON without its job name and detail.
_ALERT_LIST = "tickbook_jobs_alert_changelist"

_EVENT_VERBS = {
    AlertEvent.FAILED.value: "failed",
    AlertEvent.MISSED.value: "did not run on time",
    AlertEvent.RECOVERED.value: "recovered",
}


@dataclass(frozen=True)
class AlertMessage:
    """One or more alerts of one team, for one address."""

    alerts: Sequence[Alert]
    team: str

    @property
    def first(self) -> Alert:
        return self.alerts[0]

    @property
    def key(self) -> str:
        return str(self.first.key) if len(self.alerts) == 1 else f"{self.first.key}-{len(self.alerts)}"

    @property
    def subject(self) -> str:
        if len(self.alerts) == 1:
            return _headline(self.first)
        counts = Counter(alert.event for alert in self.alerts)
        return f"{len(self.alerts):,} alerts: " + ", ".join(f"{n:,} {event}" for event, n in counts.items())

    @property
    def lines(self) -> list[str]:
        """Return the body's lines. People read mail in terminals too, so control characters are escaped."""
        return [escape_controls(line, keep="\n") for line in self._raw_lines()]

    def _raw_lines(self) -> list[str]:
        if len(self.alerts) > 1:
            listed = [f"{_headline(alert)}. {alert.detail}" for alert in self.alerts[:_MAX_LISTED]]
            if unlisted := len(self.alerts) - len(listed):
                listed.append(f"And {unlisted:,} more.")
            return [*listed, f"Team: {self.team}"]
        alert = self.first
        facts = {
            "Fire time": alert.scheduled_for and rfc3339(alert.scheduled_for),
            "Team": self.team,
            "Job": alert.job_id,
            "Run": alert.run_id,
        }
        return [alert.detail, *(f"{name}: {value}" for name, value in facts.items() if value)]

    @property
    def link(self) -> str:
        return _link(self.first) if len(self.alerts) == 1 else _console_url(_ALERT_LIST)

    def as_text(self) -> str:
        paragraphs = [self.subject, "\n".join(self.lines), self.link]
        return "\n\n".join(filter(None, paragraphs)) + "\n"

    def as_json(self) -> dict[str, Any]:
        """Return the webhook's body. Slack shows `text`, and ignores `alerts`, which is for programs."""
        # Slack escapes as HTML does. Unescaped, a job named <!channel> would notify everyone.
        text = html.escape("\n".join([f"Tickbook: {self.subject}", *self.lines]), quote=False)
        if self.link:
            text += f"\n<{html.escape(self.link, quote=False)}|Open in Tickbook>"
        return {"text": text, "alerts": [_alert_json(alert) | {"team": self.team} for alert in self.alerts]}


def next_batch(alerts: list[Alert]) -> list[Alert]:
    """Return the alerts for the next message, given all that are due for one address, oldest first."""
    if len(alerts) <= _MAX_SEPARATE:
        return alerts[:1]
    sizes = accumulate(_BYTES_PER_ALERT + len(json.dumps(each.job_name + each.detail)) for each in alerts)
    return alerts[: max(1, sum(size <= _MAX_BYTES for size in sizes))]


def _headline(alert: Alert) -> str:
    # A job may be named after its command line or its URL, so its name may hold a credential.
    name = escape_controls(" ".join(redact_text(alert.job_name).split()))
    if alert.event == AlertEvent.TEST:
        return f"A test alert for {name}" if name else "A test alert"
    return f"{name} {_EVENT_VERBS[alert.event]}"


def _alert_json(alert: Alert) -> dict[str, Any]:
    return {
        "id": str(alert.key),
        "event": alert.event,
        "at": rfc3339(alert.created_at),
        "job": alert.job_id,
        "job_name": redact_text(alert.job_name) or None,
        "run": alert.run_id,
        "scheduled_for": alert.scheduled_for and rfc3339(alert.scheduled_for),
        "detail": alert.detail,
        "url": _link(alert) or None,
    }


def _link(alert: Alert) -> str:
    if alert.run_id:
        return _console_url("tickbook_runs_run_change", alert.run_id)
    return _console_url("tickbook_jobs_job_page", alert.job_id) if alert.job_id else _console_url(_ALERT_LIST)


def _console_url(page: str, *args: int) -> str:
    try:
        return conf.url and conf.url.rstrip("/") + reverse(f"admin:{page}", args=args)
    except NoReverseMatch:
        return ""  # A host project may have no admin.
