"""The jobs that are failing, and the alerts that are not getting through."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from jobs.models import Alert
from runs.access.callers import visible_to
from runs.admin.common import job_links
from runs.models import Incident

_MOST_COUNTED = 1000
_MOST_SHOWN = 8
_ALERTS_COUNT_FOR = timedelta(days=1)


class Failing(NamedTuple):
    incidents: list[Any]  # the newest, each with a `job_link`
    more: bool
    jobs: int
    capped: bool


def failing(user: Any) -> Failing:
    incidents = visible_to(Incident.objects.all(), user).order_by("-pk")
    job_ids = list(incidents.values_list("job_id", flat=True)[:_MOST_COUNTED])
    shown = list(incidents[:_MOST_SHOWN])
    job_links.attach(user, shown)
    return Failing(shown, len(job_ids) > len(shown), len(set(job_ids)), len(job_ids) == _MOST_COUNTED)


def undelivered(user: Any, now: datetime) -> list[Alert]:
    """For each address, the newest alert that was tried, unless it got through."""
    recent = visible_to(Alert.objects.filter(created_at__gte=now - _ALERTS_COUNT_FOR), user)
    tried = recent.exclude(sent_at=None, error="").defer("detail").order_by("-created_at", "-pk")
    newest: dict[tuple[int, str], Alert] = {}
    for alert in tried[:_MOST_COUNTED]:
        newest.setdefault((alert.team_id, alert.address), alert)
    return [alert for alert in newest.values() if not alert.sent_at]
