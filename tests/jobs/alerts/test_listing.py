"""A page of alerts has the right rows, and reads few rows however many alerts are stored."""

from itertools import product
from uuid import uuid4

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from jobs.alerts.listing import finder
from jobs.models import Alert, AlertEvent, DeliveryStatus
from runs.db.paging import PageRequest, read_page
from tests.support.api_client import Api, create_token
from tests.support.browser import ALERTS
from tests.support.plans import most_rows_read, steps_taken
from tests.support.stepping import at

MANY = 2000
STATES = {"sent": {"sent_at": at(0)}, "waiting": {"due_at": at(0)}, "failed": {}}


def create_alerts(team, event, delivery, count=1):
    fields = {"team_id": team.pk, "job_id": team.pk, "event": event, "channel": "email", "created_at": at(0)}
    Alert.objects.bulk_create(Alert(**fields, **STATES[delivery], key=uuid4()) for _ in range(count))


def test_each_filter_matches_a_full_scan(db):
    teams = [Group.objects.create(name=name) for name in "abc"]
    for _, event, delivery, team in product(range(2), AlertEvent.values, DeliveryStatus.values, teams):
        create_alerts(team, event, delivery)
    root, member = User.objects.create(username="root", is_superuser=True), User.objects.create(username="m")
    member.groups.set(teams[:2])
    alerts = list(Alert.objects.order_by("-pk"))
    middle = alerts[len(alerts) // 2].pk
    for user, event, delivery, team, job in product(
        (root, member), ("", "missed"), ("", *DeliveryStatus.values), (None, *teams[1:]), (None, *teams[1:])
    ):
        filters = {"event": event, "delivery": delivery, "team": team and team.name, "job": job and job.pk}
        expected = [
            alert
            for alert in alerts
            if (user is root or alert.team_id != teams[2].pk)
            and event in ("", alert.event)
            and delivery in ("", alert.status)
            and all(alert.team_id == each.pk for each in (team, job) if each)
        ]
        older = [alert for alert in expected if alert.pk < middle]
        newer = [alert for alert in reversed(expected) if alert.pk > middle]
        for request, rows in (
            (PageRequest(5), expected),
            (PageRequest(5, middle), older),
            (PageRequest(5, middle, True), newer),
        ):
            assert read_page(Alert.objects.all(), request, finder(user, filters)) == rows[:5], (
                user,
                filters,
                request,
            )


@pytest.fixture
def statements(unused_tables, world):
    """Return the SQL of list pages whose filters match only old alerts, or none at all."""
    api = Api(create_token("member", "--team", "quiet", "--role", "viewer"))
    quiet, busy = Group.objects.get(name="quiet"), Group.objects.create(name="busy")
    create_alerts(quiet, "missed", "failed", MANY)
    create_alerts(quiet, "recovered", "sent", MANY)
    create_alerts(busy, "missed", "failed", MANY)
    create_alerts(busy, "failed", "sent", MANY)
    console = Client()
    console.force_login(User.objects.create(username="root", is_superuser=True, is_staff=True))
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    with CaptureQueriesContext(connection) as seen:
        first = api.get("alerts/?page_size=5")
        assert api.get(api.get(first["next"])["previous"])["results"] == first["results"]
        assert api.get(f"alerts/?job={busy.pk}")["results"] == []
        for event, delivery, team in product(
            ("", "missed", "test"), ("", "failed", "waiting"), ("", "quiet")
        ):
            assert (
                console.get(ALERTS, {"event": event, "delivery": delivery, "team": team}).status_code == 200
            )
        found = {query["sql"] for query in seen if 'FROM "tickbook_jobs_alert"' in query["sql"]}
    assert len(found) > 18
    return found


@pytest.mark.postgres
def test_no_page_reads_through_the_alerts_on_postgresql(statements):
    for sql in statements:
        assert most_rows_read(sql) < 200, sql


@pytest.mark.sqlite
def test_no_page_reads_through_the_alerts_on_sqlite(statements):
    for sql in statements:
        assert steps_taken(sql) < 2 * MANY, sql
