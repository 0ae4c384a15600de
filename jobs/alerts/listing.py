"""Which alerts a list shows, for the API and the console.

Each event, in each state of delivery, has a stretch of an index in order of id. A page is the merge of their
heads, so it reads a few pages' worth however rare its alerts are.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

from django.db.models import QuerySet

from jobs.models import Alert, AlertEvent, DeliveryStatus
from jobs.models.alert import DELIVERY_STATUS
from runs.access.callers import team_ids_of, teams_of
from runs.db import queries
from runs.db.paging import IdFinder, PageRequest, job_belongs_to_teams


def finder(user: Any, filters: Mapping[str, Any]) -> IdFinder | None:
    """None for the list of all alerts."""
    event, delivery, job_id = filters.get("event"), filters.get("delivery"), filters.get("job")
    teams = team_ids_of(user)
    if name := filters.get("team"):
        teams = list(teams_of(user).filter(name=name).values_list("pk", flat=True))
    if teams is None and not (event or delivery or job_id):
        return None
    events, deliveries = (
        [event] if event else AlertEvent.values,
        [delivery] if delivery else DeliveryStatus.values,
    )
    alerts = Alert.objects.alias(delivery=DELIVERY_STATUS)

    def find(span: PageRequest) -> list[int]:
        if job_id:
            wanted = alerts.filter(event__in=events, delivery__in=deliveries)
            return (
                span.ids_of_job(wanted, job_id)
                if job_belongs_to_teams(Alert.objects.all(), job_id, teams)
                else []
            )
        kinds = list(product(events, deliveries))
        if teams is None:
            return _merge(span, [_head(span, alerts.filter(delivery=d), "event", e) for e, d in kinds])
        found = (
            _merge(span, [_head(span, alerts.filter(event=e, delivery=d), "team_id", team) for e, d in kinds])
            for team in teams
        )
        return span.merge(*found)

    return find


def _head(span: PageRequest, alerts: QuerySet[Alert], column: str, value: Any) -> QuerySet[Alert, Any]:
    """Through the index that begins with `column`. The value that nothing has is as in `newest_first`."""
    alerts = alerts.filter(**{f"{column}__in": [value, type(value)()]})
    if span.after_id is not None:
        alerts = alerts.filter(**{"pk__gt" if span.ascending else "pk__lt": span.after_id})
    alerts = alerts.order_by(column, "pk")
    return (alerts if span.ascending else alerts.reverse()).values_list("pk")[: span.size]


def _merge(span: PageRequest, heads: list[QuerySet[Alert, Any]]) -> list[int]:
    return span.merge([pk for (pk,) in queries.union_all(heads)])
