"""Changing only the zone of a job that has finished does not run it again."""

import pytest

from jobs import operations
from jobs.models import Job
from runs.db import clock
from tests.support.browser import JOBS, Browser
from tests.support.stepping import TARGET, at

EAST_AND_WEST = ["Asia/Tokyo", "America/New_York"]
DAY = 86400


@pytest.fixture
def world(world, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: world.now)
    return world


def put(world, run_at, zone):
    return operations.put(world.caller, "k", {"run_at": run_at, "timezone": zone, "target": TARGET})[0]


@pytest.mark.parametrize("zone", EAST_AND_WEST)
@pytest.mark.parametrize("schedule", [{"run_at": at(60)}, {"cron": "* * * * *", "ends_at": at(90)}])
def test_in_the_form(world, admin_client, zone, schedule):
    job = world.job(**schedule)
    assert world.go(60).schedule().work() == [60]
    world.go(100)
    Browser(admin_client).submit(f"{JOBS}{job.pk}/change/", timezone=zone)
    saved = Job.objects.get()
    assert (saved.timezone, saved.status) == (zone, "completed")
    assert (saved.run_at, saved.ends_at) == (job.run_at, job.ends_at)
    assert world.go(DAY).schedule().work() == []


@pytest.mark.parametrize("zone", EAST_AND_WEST)
def test_in_a_definition_that_is_put_twice(world, zone):
    put(world, "2027-01-01T00:01", "UTC")
    assert world.go(60).schedule().work() == [60]
    for _ in range(2):
        assert put(world, "2027-01-01T00:01", zone).status == "completed"
    assert world.go(DAY).schedule().work() == []


@pytest.mark.parametrize(("run_at", "time"), [("2027-01-01T00:02", 18120), ("2027-01-01T00:01-05:00", 18060)])
def test_a_time_that_is_given_anew_fires(world, run_at, time):
    put(world, "2027-01-01T00:01", "UTC")
    world.go(60).schedule().work()
    put(world, run_at, "America/New_York")
    assert world.go(time).schedule().work() == [time]


def test_a_job_that_has_yet_to_fire_moves_with_its_zone(world):
    put(world, "2027-01-01T00:01", "UTC")
    assert put(world, "2027-01-01T00:01", "America/New_York").next_run_at == at(18060)
