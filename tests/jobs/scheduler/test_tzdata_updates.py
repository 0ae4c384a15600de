"""Recomputing next fire times after a tzdata update."""

import pytest

from jobs import operations
from jobs.models import Job
from jobs.scheduler import tzdata_updates
from tests.support.stepping import at, seconds

HOUR = 3600


def new_release(monkeypatch, zone):
    """As if tzdata now gave the jobs' zone the rules of another."""
    Job.objects.exclude(timezone="UTC").update(timezone=zone)
    monkeypatch.setattr("jobs.schedules.TZDATA_VERSION", "2999z")


@pytest.mark.parametrize(("rules", "hour"), [("Europe/Athens", 7), ("Europe/London", 9)])
def test_a_new_release_moves_the_stored_times_either_way(world, monkeypatch, rules, hour):
    jobs = [world.job(cron="0 9 * * *", timezone="Europe/Berlin") for _ in range(5)]
    utc = world.job(cron="0 9 * * *")
    world.schedule()
    new_release(monkeypatch, rules)
    assert [tzdata_updates.apply_tzdata_update(world.now, limit=4) for _ in range(4)] == [4, 2, 0, 0]
    stored = {job.pk: seconds(job.next_run_at) for job in Job.objects.all()}
    assert stored == {**{job.pk: hour * HOUR for job in jobs}, utc.pk: 9 * HOUR}


def test_it_brings_back_no_fire_time_of_a_pause(world, monkeypatch):
    job = world.job(cron="0 9 * * *", timezone="Europe/Berlin")
    operations.pause(world.schedule().caller, job.pk)
    operations.resume(world.go(60 * HOUR).caller, job.pk)
    new_release(monkeypatch, "Europe/Athens")
    assert world.schedule().work() == []
    assert Job.objects.get().next_run_at == at(79 * HOUR)
