"""Faults that users of other schedulers have met, where no test of one feature has the whole scenario."""

from datetime import datetime, timedelta

import pytest
from django.db import connection
from django.db.models import Sum
from django.db.models.functions import Coalesce
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from jobs import operations
from runs.metrics import rollup
from runs.models import Run
from tests.support.api_client import create_token
from tests.support.large_tables import IDLE, plans
from tests.support.stepping import TARGET, at, seconds


def skips_in_metrics(world):
    rollup.roll_up(world.now)
    token = create_token("prometheus", "--role", "metrics")
    text = Client().get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
    (skips,) = (each for each in text_string_to_metric_families(text) if each.name == "tickbook_skips")
    return {sample.labels["reason"]: sample.value for sample in skips.samples if sample.value}


def overlap(world):
    world.job(every=10, overlap="skip")
    world.go(10).schedule().claim()
    world.go(20)


def misfire_with_no_scheduler(world):
    world.job(every=10, misfire="skip", misfire_grace_seconds=2)
    world.go(55)


def misfire_with_no_worker(world):
    world.job(every=10, misfire="skip", misfire_grace_seconds=2)
    world.go(10).schedule().go(15)


def all_but_the_latest(world):
    world.job(every=10, misfire="run_latest", misfire_grace_seconds=2)
    world.go(10).schedule().go(55)


def upstream_failed(world):
    world.job(depends_on=[world.job(every=10, max_attempts=1).pk])
    world.go(10).schedule().work("failed")


def paused(world):
    job = world.job(every=10)
    operations.pause(world.go(35).caller, job.pk)


def cancelled(world):
    job = world.job(every=10)
    operations.cancel(world.go(25).caller, job.pk)


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        (overlap, {"overlap": 1}),
        (misfire_with_no_scheduler, {"misfire": 5}),
        (misfire_with_no_worker, {"misfire": 1}),
        (all_but_the_latest, {"misfire": 4}),
        (upstream_failed, {"upstream_failed": 1}),
        (paused, {"paused": 3}),
        (cancelled, {"cancelled": 2}),
    ],
)
def test_each_skip_has_a_record_a_reason_and_a_metric(world, scene, expected):
    scene(world)
    world.schedule().claim()
    skipped = Run.objects.filter(status="skipped").values_list("reason").order_by()
    assert dict(skipped.annotate(times=Sum(Coalesce("stretch_count", 1)))) == expected
    assert skips_in_metrics(world) == expected


@pytest.mark.parametrize(
    ("cron", "midnight", "expected"),
    [
        ("30 2 * * *", "2027-03-14T05:00Z", "2027-03-14T07:00Z"),
        ("30 1 * * *", "2027-11-07T04:00Z", "2027-11-07T05:30Z"),
    ],
)
def test_a_scheduler_that_lives_through_a_clock_change_makes_one_run(world, cron, midnight, expected):
    world.now = datetime.fromisoformat(midnight)
    world.job(cron=cron, timezone="America/New_York")
    begun = []
    for _ in range(10):
        world.now += timedelta(minutes=30)
        begun += [(time, seconds(world.now)) for time in world.schedule().work()]
    assert begun == [(seconds(datetime.fromisoformat(expected)),) * 2]


@pytest.mark.postgres
def test_future_one_time_jobs_and_edits_to_them_cost_a_due_job_nothing(unused_tables, world):
    def reminders(count, days):
        time = at(days * 86400)
        return [{"key": f"remind:{n}", "run_at": time, "target": TARGET} for n in range(count)]

    operations.put_many(world.caller, reminders(IDLE, days=1))
    world.job(every=10)
    world.schedule()
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    operations.put_many(world.caller, reminders(500, days=2))

    with plans() as worst:
        assert world.go(10).schedule().work() == [10]
    assert worst
    assert {sql: rows for sql, rows in worst.items() if rows > 100} == {}
