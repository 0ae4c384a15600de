"""A team's quota: it holds across workers and queues, and a run that it holds is not missed."""

import pytest

from runs.models import AlertSignal, Incident, Process, Run, TeamQuota
from runs.queue import clock_rewind
from runs.queue import operations as run_operations
from tests.runs.limits.support import burst, starts_by_second
from tests.support.stepping import at, history

STRICT = {"misfire": "skip", "misfire_grace_seconds": 5}


def quota(world, **numbers):
    run_operations.set_quota(world.caller, world.caller.team(None).pk, numbers)


@pytest.fixture
def blocker(world, settings, monkeypatch):
    """The id of a long run that fills the team's quota. The queue has a live worker."""
    settings.TICKBOOK_LEASE_SECONDS = 10_000
    monkeypatch.setattr("runs.queue.limit_alerts.MANY_FIRE_TIMES", 1000)  # It is not reported as stuck.
    Process.objects.create(name="w", role="worker", queue_names="*", started_at=at(0), seen_at=at(10_000))
    quota(world, max_running=1)
    burst(world, 1)
    return world.claim()[0]


def reported():
    return AlertSignal.objects.exclude(trouble="").exists() or Incident.objects.exists()


def test_max_running_holds_across_queues_and_workers(world):
    quota(world, max_running=3)
    burst(world, 2)
    burst(world, 3, queue="other")
    first = world.claim(queues=["default"], worker="a")
    assert (len(first), len(world.claim(worker="b")), world.claim(worker="c")) == (2, 1, [])
    world.finish(*first)
    assert len(world.claim(worker="c")) == 2


def test_a_run_that_a_full_quota_holds_is_not_missed_and_is_rewritten_once(world, blocker):
    job = world.job(run_at=at(0), **STRICT)
    deadlines = set()
    for second in (0, 6, 12, 18, 100):
        world.go(second).schedule()
        deadlines.add(Run.objects.values_list("miss_at", "overdue_at").get(job_id=job.pk))
    world.finish(blocker)
    world.work()
    assert (history(job), len(deadlines), reported()) == ({0: "succeeded"}, 2, False)


@pytest.mark.parametrize(("claimed_at", "expected"), [(25, "succeeded"), (27, "skipped misfire")])
def test_the_grace_period_begins_again_after_a_quota_was_full(world, blocker, claimed_at, expected):
    job = world.job(run_at=at(0), misfire="skip", misfire_grace_seconds=20)
    world.schedule().go(3).schedule().finish(blocker)
    assert TeamQuota.objects.get().held_until == at(6)
    world.go(21).schedule().go(claimed_at).work()
    assert history(job) == {0: expected}


def test_a_spared_run_is_reported_if_its_queue_has_no_worker(world, blocker):
    job = world.job(run_at=at(0), **STRICT)
    world.schedule().go(6).schedule().finish(blocker)
    Process.objects.all().delete()
    world.go(12).schedule()
    assert (Incident.objects.get().job_id, history(job)) == (job.pk, {0: "waiting"})


def test_time_held_by_a_rate_does_not_count_as_missed_but_an_outage_does(world):
    quota(world, max_per_second=1)
    burst(world, 4, misfire="skip", misfire_grace_seconds=1)
    assert starts_by_second(world, 4, polls=2) == [1, 1, 1, 1]
    burst(world, 3, **STRICT)
    assert world.go(60).work() == []
    assert Run.objects.filter(status="skipped").count() == 3


@pytest.mark.parametrize(("rate", "expected"), [(0.0001, "waiting"), (100, "skipped misfire")])
def test_a_slow_rate_excuses_late_runs_only_until_it_is_raised(world, rate, expected):
    quota(world, max_per_second=0.0001)
    burst(world, 1)
    world.work()
    quota(world, max_per_second=rate)
    job = world.job(run_at=at(10), **STRICT)
    world.go(10).schedule().go(20).schedule()
    assert history(job) == {10: expected}


def test_runs_behind_one_that_a_quota_holds_are_not_missed(world, blocker):
    world.job(every=10, ends_at=at(35), overlap="queue", **STRICT)
    for second in (10, 20, 30, 40, 100):
        world.go(second).schedule()
    world.finish(blocker)
    assert (world.work(), reported()) == ([10, 20, 30], False)


def test_replacing_runs_that_a_quota_holds_raises_no_alert(world, blocker):
    world.job(every=2, overlap="replace", **STRICT)
    for second in range(2, 14, 2):
        world.go(second).schedule()
    world.finish(blocker)
    assert (world.work(), reported()) == ([12], False)


def test_a_clock_that_goes_back_does_not_stop_a_rate(world):
    quota(world, max_per_second=1)
    burst(world.go(5000), 2)
    world.work()
    clock_rewind.rewind(at(100))
    assert TeamQuota.objects.values_list("paid_until", "held_until").get() == (at(100), at(100))
