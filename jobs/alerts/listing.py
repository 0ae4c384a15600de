"""Filters the list of alerts, for the API and the console.

The alerts of one event and one delivery status are one range of an index, in order of id. A page merges the
first rows of those ranges, so it reads a few pages' worth of rows however rare its alerts are.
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
    """Return a function that finds the ids of a page of matching alerts, or None if all alerts match."""
    event, delivery, job_id = filters.get("event"), filters.get("delivery"), filters.get("job")
    teams = team_ids_of(user)
    if name := filters.get("team"):
        teams = list(teams_of(user).filter(name=name).values_list("pk", flat=True))
    if teams is None and not (event or delivery or job_id):
        return None
    events = [event] if event else AlertEvent.values
    deliveries = [delivery] if delivery else DeliveryStatus.values
    kinds = list(product(events, deliveries))
    alerts = Alert.objects.alias(delivery=DELIVERY_STATUS)

    def find_for_job(page: PageRequest) -> list[int]:
        if not job_belongs_to_teams(Alert.objects.all(), filters["job"], teams):
            return []
        return page.ids_of_job(alerts.filter(event__in=events, delivery__in=deliveries), filters["job"])

    def find(page: PageRequest) -> list[int]:
        if teams is None:
            unions = [[_head(page, alerts.filter(delivery=d), "event", e) for e, d in kinds]]
        else:  # Each team is one query.
            ranges = [alerts.filter(event=e, delivery=d) for e, d in kinds]
            unions = [[_head(page, rows, "team_id", team_id) for rows in ranges] for team_id in teams]
        return page.merge([pk for heads in unions for (pk,) in queries.union_all(heads)])

    return find_for_job if job_id else find


def _head(page: PageRequest, alerts: QuerySet[Alert], column: str, value: Any) -> QuerySet[Alert, Any]:
    """Return a query for the page's first ids where `column` has the value."""
    # The second value, 0 or "", matches no row. It keeps PostgreSQL on the index that begins with `column`.
    alerts = alerts.filter(**{f"{column}__in": [value, type(value)()]})
    if page.after_id is not None:
        alerts = alerts.filter(**{"pk__gt" if page.ascending else "pk__lt": page.after_id})
    alerts = alerts.order_by(column, "pk")
    return (alerts if page.ascending else alerts.reverse()).values_list("pk")[: page.size]
