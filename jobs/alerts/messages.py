"""What alerts say. Many for one address go as one message, so that an outage does not become a flood."""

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

_MOST_APART = 10  # more than these, due together for one address, are one message
_MOST_LISTED = 30
_MOST_BYTES = 500_000  # web servers commonly refuse a body over 1 MB
_BYTES_OF_FACTS = 400  # about, without the name and the detail
_ALERTS = "tickbook_jobs_alert_changelist"

_HAS = {
    AlertEvent.FAILED.value: "failed",
    AlertEvent.MISSED.value: "did not run on time",
    AlertEvent.RECOVERED.value: "recovered",
}


@dataclass(frozen=True)
class AlertMessage:
    """Of one team, for one address."""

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
            listed = [f"{_headline(alert)}. {alert.detail}" for alert in self.alerts[:_MOST_LISTED]]
            unlisted = len(self.alerts) - len(listed)
            return [*listed, *[f"And {unlisted:,} more."] * bool(unlisted), f"Team: {self.team}"]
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
        return _link(self.first) if len(self.alerts) == 1 else _console(_ALERTS)

    def as_text(self) -> str:
        return "\n".join([self.subject, "", *self.lines, *["", self.link] * bool(self.link)]) + "\n"

    def as_json(self) -> dict[str, Any]:
        """Slack shows `text` and passes over the rest, which is for programs."""
        text = _for_slack("\n".join([f"Tickbook: {self.subject}", *self.lines]))
        return {
            "text": text + (f"\n<{_for_slack(self.link)}|Open in Tickbook>" if self.link else ""),
            "alerts": [_facts(alert) | {"team": self.team} for alert in self.alerts],
        }


def next_together(alerts: list[Alert]) -> list[Alert]:
    """Those that the next message takes, of all that are due for one address, oldest first."""
    if len(alerts) <= _MOST_APART:
        return alerts[:1]
    sizes = accumulate(_BYTES_OF_FACTS + len(json.dumps(each.job_name + each.detail)) for each in alerts)
    return alerts[: max(1, sum(size <= _MOST_BYTES for size in sizes))]


def _job_name(alert: Alert) -> str:
    """Return the name without credentials: a job may be named after its command line or its URL."""
    return redact_text(alert.job_name)


def _headline(alert: Alert) -> str:
    name = escape_controls(" ".join(_job_name(alert).split()))
    if alert.event == AlertEvent.TEST:
        return f"A test alert for {name}" if name else "A test alert"
    return f"{name} {_HAS[alert.event]}"


def _facts(alert: Alert) -> dict[str, Any]:
    return {
        "id": str(alert.key),
        "event": alert.event,
        "at": rfc3339(alert.created_at),
        "job": alert.job_id,
        "job_name": _job_name(alert) or None,
        "run": alert.run_id,
        "scheduled_for": alert.scheduled_for and rfc3339(alert.scheduled_for),
        "detail": alert.detail,
        "url": _link(alert) or None,
    }


def _link(alert: Alert) -> str:
    if alert.run_id:
        return _console("tickbook_runs_run_change", alert.run_id)
    return _console("tickbook_jobs_job_page", alert.job_id) if alert.job_id else _console(_ALERTS)


def _console(page: str, *args: int) -> str:
    try:
        return conf.url and conf.url.rstrip("/") + reverse(f"admin:{page}", args=args)
    except NoReverseMatch:
        return ""  # a host project need have no admin


def _for_slack(text: str) -> str:
    """Or a job named <!channel> would call everyone."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
