"""A job's `limit` together with edits, overlap policies, pauses and start deadlines."""

import pytest

from jobs import operations
from runs.models import AlertSignal, Incident, Process, Run
from runs.queue import operations as run_operations
from tests.runs.limits.support import burst, key, stages
from tests.support.stepping import at, history, times

pytestmark = pytest.mark.usefixtures("long_runs")

ONE = key(max_running=1)
STRICT = {"misfire": "skip", "misfire_grace_seconds": 5}


@pytest.fixture
def long_runs(settings, monkeypatch):
    """Let a run keep its key for long, without losing its lease or being reported as a stuck limit."""
    settings.TICKBOOK_LEASE_SECONDS = 10_000
    monkeypatch.setattr("runs.queue.limit_alerts.MANY_FIRE_TIMES", 1000)


def fill_key(world):
    """Start a run that takes the only place of the key, and return its id."""
    burst(world, 1, limit=ONE)
    (run_id,) = world.claim()
    return run_id


def job_with_runs(world, count, **fields):
    job = world.job(run_at=at(10**6), **fields)
    for _ in range(count):
        operations.run_now(world.caller, job.pk)
    return job


def nothing_was_reported():
    return not (AlertSignal.objects.exclude(trouble="").exists() or Incident.objects.exists())


# Edits


@pytest.mark.parametrize(
    ("old", "new", "more"),
    [
        (None, key(max_running=2), 1),
        (ONE, key(max_running=3), 2),
        (key(max_running=3), ONE, 0),
        (ONE, key("other", max_running=2), 1),
        (ONE, None, 4),
    ],
)
def test_a_new_limit_applies_to_the_waiting_and_running_runs(world, old, new, more):
    job = job_with_runs(world, 5, limit=old)
    assert len(world.claim(free=1)) == 1
    operations.edit(world.caller, job.pk, {"limit": new})
    assert (len(world.claim()), world.claim()) == (more, [])
    assert "ready" not in stages()


@pytest.mark.parametrize("max_attempts", [1, 2])
def test_a_new_limit_applies_to_a_retry(world, max_attempts):
    job = job_with_runs(world, 1, max_attempts=max_attempts)
    (run_id,) = world.claim()
    world.finish(run_id, outcome="failed")
    blocker = fill_key(world)
    operations.edit(world.caller, job.pk, {"limit": ONE})
    if max_attempts == 1:
        run_operations.retry(world.caller, run_id)
    assert (world.go(30).claim(), stages(pk=run_id)) == ([], {"limited": 1})
    world.finish(blocker)
    assert world.claim() == [run_id]


@pytest.mark.parametrize(("claimed_at", "expected"), [(104, "succeeded"), (106, "skipped misfire")])
@pytest.mark.parametrize("freed_by", ["finishing", "editing"])
def test_the_grace_period_begins_when_the_key_lets_the_run_go(world, freed_by, claimed_at, expected):
    blocker, job = fill_key(world), world.job(run_at=at(1), limit=ONE, **STRICT)
    world.go(1).schedule().go(100).schedule()
    assert nothing_was_reported()
    if freed_by == "finishing":
        world.finish(blocker)
    else:
        operations.edit(world.caller, job.pk, {"limit": None})
    world.schedule().go(claimed_at).work()
    assert history(job) == {1: expected}


def test_forbidding_overlap_applies_to_limited_runs(world):
    job = job_with_runs(world, 4, limit=key(max_running=2))
    operations.edit(world.schedule().caller, job.pk, {"overlap": "queue"})
    assert (len(world.claim()), stages()) == (1, {"": 1, "held": 3})
    operations.edit(world.caller, job.pk, {"overlap": "allow"})
    assert (len(world.claim()), stages()) == (1, {"": 2, "limited": 2})


@pytest.mark.parametrize("limit", [ONE, None])
def test_a_run_that_was_limited_and_then_held_gets_a_deadline_when_it_is_freed(world, limit):
    blocker, job = fill_key(world), job_with_runs(world, 2, limit=ONE)
    operations.edit(world.schedule().caller, job.pk, {"overlap": "queue"})
    world.schedule().finish(blocker)
    operations.edit(world.caller, job.pk, {"overlap": "allow", "limit": limit})
    world.schedule()
    assert stages(job_id=job.pk, miss_at__isnull=False) == {"ready": 1 if limit else 2}


# Deadlines


def test_a_ready_run_is_not_missed_if_its_key_fills_before_a_worker_takes_it(world):
    job = world.job(run_at=at(0), queue="elsewhere", limit=ONE, **STRICT)
    burst(world, 1, limit=ONE)
    (blocker,) = world.go(2).claim(queues=["default"])
    world.go(100).schedule().finish(blocker)
    world.work()
    assert history(job) == {0: "succeeded"}
    assert nothing_was_reported()


def test_a_run_with_no_worker_is_missed_although_another_queue_uses_its_key_now_and_then(world):
    Process.objects.create(name="w", role="worker", queue_names="default", started_at=at(0), seen_at=at(100))
    job = world.job(run_at=at(0), queue="elsewhere", limit=ONE, misfire="skip", misfire_grace_seconds=20)
    world.schedule().job(every=8, limit=ONE)
    for second in range(8, 40, 8):
        (run_id,) = world.go(second).schedule().claim(queues=["default"])
        world.go(second + 2).schedule().finish(run_id)
        world.schedule().go(second + 7).schedule()
    assert history(job) == {0: "skipped misfire"}
    assert Incident.objects.get().job_id == job.pk


def test_a_retry_that_is_late_after_an_outage_is_reported(world):
    job_with_runs(world, 1, limit=ONE, backoff_seconds=1)
    world.finish(*world.claim(), outcome="failed")
    world.go(1000).schedule()
    assert Incident.objects.get().trouble == "missed"


def test_a_run_that_was_retried_by_hand_gets_no_deadline_from_its_key(world):
    blocker, job = fill_key(world), world.job(run_at=at(0), limit=ONE, **STRICT)
    world.schedule()
    run_id = Run.objects.get(job_id=job.pk).pk
    run_operations.cancel(world.caller, run_id)
    run_operations.retry(world.caller, run_id)
    world.schedule().finish(blocker)
    assert world.schedule().go(100).claim() == [run_id]


def test_a_missed_run_that_its_key_holds_still_goes_stale(world):
    fill_key(world)
    job = world.job(every=100, limit=ONE, misfire="run_latest", misfire_grace_seconds=5)
    world.go(150).schedule()
    assert stages(job_id=job.pk) == {"limited": 1}
    world.go(201).schedule()
    assert history(job) == {100: "skipped misfire", 200: "waiting"}


# Turns


def test_runs_behind_one_that_a_key_holds_are_not_missed(world):
    blocker, job = fill_key(world), world.job(every=10, ends_at=at(35), overlap="queue", limit=ONE, **STRICT)
    for second in (10, 20, 30, 40, 100):
        world.go(second).schedule()
    assert stages(job_id=job.pk) == {"limited": 1, "held": 2}
    world.finish(blocker)
    assert world.work() == [10, 20, 30]
    assert nothing_was_reported()


def test_replacing_runs_that_a_key_has_held_raises_no_alert(world):
    blocker, _ = fill_key(world), world.job(every=2, overlap="replace", limit=ONE, **STRICT)
    for second in range(2, 12, 2):
        world.go(second).schedule()
    world.finish(blocker)
    Process.objects.create(name="w", role="worker", queue_names="*", started_at=at(0), seen_at=world.now)
    assert world.schedule().go(12).schedule().work() == [12]
    assert nothing_was_reported()


def test_replacing_keyed_runs_for_lack_of_a_worker_is_reported(world):
    world.job(every=2, overlap="replace", limit=ONE, **STRICT)
    for second in range(2, 14, 2):
        world.go(second).schedule()
    assert Incident.objects.get().trouble == "missed"


def test_a_limited_backfill_gives_its_turn_to_an_on_time_run(world):
    blocker, job = fill_key(world), world.job(every=10, starts_at=at(-100), overlap="skip", limit=ONE)
    operations.backfill(world.caller, job.pk, at(-20), at(-10))
    world.schedule().go(10).schedule().finish(blocker)
    assert world.work() == [10, -20, -10]


def test_pausing_a_job_frees_the_key_that_its_backfill_was_about_to_take(world):
    job = world.job(every=10, starts_at=at(-100), limit=ONE, priority=1)
    operations.backfill(world.caller, job.pk, at(-20), at(-20))
    other = world.schedule().job(every=10, starts_at=at(-100), limit=ONE)
    operations.backfill(world.caller, other.pk, at(-10), at(-10))
    operations.pause(world.schedule().caller, job.pk)
    assert times(world.claim()) == [-10]
