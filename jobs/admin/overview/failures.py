"""The jobs that are failing, and the alerts that cannot be delivered."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from jobs.models import Alert
from runs.access.callers import visible_to
from runs.admin.common import job_links
from runs.models import Incident

_MAX_COUNTED = 1000
_MAX_SHOWN = 8
_ALERT_WINDOW = timedelta(days=1)


class FailingJobs(NamedTuple):
    incidents: list[Any]  # The newest ones, each with a `job_link`.
    more: bool
    job_count: int
    capped: bool


def failing_jobs(user: Any) -> FailingJobs:
    incidents = visible_to(Incident.objects.all(), user).order_by("-pk")
    job_ids = list(incidents.values_list("job_id", flat=True)[:_MAX_COUNTED])
    shown = list(incidents[:_MAX_SHOWN])
    job_links.attach(user, shown)
    return FailingJobs(shown, len(job_ids) > len(shown), len(set(job_ids)), len(job_ids) == _MAX_COUNTED)


def undelivered_alerts(user: Any, now: datetime) -> list[Alert]:
    """Return each address's newest attempted alert, if its delivery failed."""
    recent = visible_to(Alert.objects.filter(created_at__gte=now - _ALERT_WINDOW), user)
    tried = recent.exclude(sent_at=None, error="").defer("detail").order_by("-created_at", "-pk")
    newest: dict[tuple[int, str], Alert] = {}
    for alert in tried[:_MAX_COUNTED]:
        newest.setdefault((alert.team_id, alert.address), alert)
    return [alert for alert in newest.values() if not alert.sent_at]
