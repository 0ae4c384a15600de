"""A page of one job's past reads little, though that job owns much of the table and others have gone on."""

import re
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs.models import Alert, AuditAction
from jobs.operations import audit
from jobs.scheduler.timetable import timetable_of
from runs import queue
from runs.queue import Skip
from tests.support.api_client import Api, create_token
from tests.support.plans import most_rows_read, steps_taken
from tests.support.stepping import at

LONG = 3000
LISTS = ["jobs/{}/runs/?", "runs/?job={}&", "jobs/{}/events/?", "alerts/?job={}&"]


def leave_history(world, job):
    orders = [timetable_of(job).new_run(at(10 * step)) for step in range(1, LONG)]
    for order in orders:
        order.skip = Skip("misfire")
    queue.enqueue(orders, world.now + timedelta(days=1))
    audit.record_all([audit.event_row(world.caller, job.pk, AuditAction.RUN_NOW, run=1)] * LONG)
    about = {"team_id": job.team_id, "job_id": job.pk, "event": "test", "channel": "email"}
    Alert.objects.bulk_create(
        Alert(**about, address="oncall@example.com", key=uuid4(), created_at=world.now) for _ in range(LONG)
    )


@pytest.fixture
def statements(unused_tables, world):
    """Those of a first page, the next and the way back, for the earlier of two jobs and for the later."""
    jobs = [world.job(10), world.job(10)]
    for job in jobs:
        leave_history(world, job)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    root = Api(create_token("root", "--superuser"))
    member = Api(create_token("member", "--team", "default", "--role", "viewer"))
    with CaptureQueriesContext(connection) as seen:
        for api, job, route in ((a, j, r) for a in (root, member) for j in jobs for r in LISTS):
            first = api.get(f"{route.format(job.pk)}page_size=5")
            second = api.get(first["next"])
            assert api.get(second["previous"])["results"] == first["results"]
            ids = [row["id"] for row in first["results"] + second["results"]]
            assert ids == list(range(ids[0], ids[0] - 10, -1))
    return {
        query["sql"] for query in seen if re.search(r'FROM "tickbook_\w+_(run|event|alert)"', query["sql"])
    }


@pytest.mark.postgres
def test_no_page_walks_the_primary_key(statements):
    assert len(statements) >= 3 * len(LISTS)
    for sql in statements:
        assert most_rows_read(sql) < 100, sql


@pytest.mark.sqlite
def test_no_page_sorts_a_history(statements):
    assert len(statements) >= 3 * len(LISTS)
    for sql in statements:
        assert steps_taken(sql) < LONG, sql
