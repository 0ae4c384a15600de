"""A queue's pause and limits, and the rate limit on catching up."""

import pytest

from jobs import operations
from runs.errors import Invalid
from runs.models import Queue, Run
from runs.queue import operations as run_operations
from tests.support.stepping import TARGET, at, history, seconds


def burst(world, count, **fields):
    operations.put_many(
        world.caller, [{"name": "j", "run_at": world.now, "target": TARGET, **fields}] * count
    )
    world.schedule()


def limit(world, name="default", **settings):
    run_operations.set_queue(world.caller, name, settings)


def starts_by_second(world, duration, workers=("a", "b")):
    starts = [0] * duration
    began = seconds(world.now)
    for step in range(duration * 20):
        run_ids = world.go(began + step / 20).claim(worker=workers[step % len(workers)], ahead=100)
        starts[step // 20] += len(run_ids)
        world.finish(*run_ids)
    return starts


def test_max_running_holds_across_workers_and_costs_other_queues_nothing(world):
    limit(world, max_running=2)
    burst(world, 5, priority=9)
    burst(world, 1, queue="other")
    first = world.claim(free=1, worker="a")
    assert (len(first), len(world.claim(worker="b")), world.claim(worker="c")) == (1, 2, [])
    assert Run.objects.get(queue="other").status == "running"
    world.finish(*first)
    assert len(world.claim(worker="c")) == 1


@pytest.mark.parametrize(("limits", "claimed"), [({"max_running": 3}, 3), ({"max_per_second": 100}, 1)])
def test_runs_claimed_ahead_count_as_running_and_a_rate_allows_none(world, limits, claimed):
    limit(world, **limits)
    burst(world, 5)
    assert len(world.claim(free=1, ahead=10)) == claimed


def test_max_per_second_holds_across_workers(world):
    limit(world, max_per_second=10)
    burst(world, 50)
    assert starts_by_second(world, 3) == [11, 10, 10]


def test_a_rate_can_be_below_one_a_second(world):
    limit(world, max_per_second=0.5)
    burst(world, 5)
    assert starts_by_second(world, 3) == [1, 1, 0]


def test_a_paused_queue_starts_nothing_until_it_is_resumed(world):
    limit(world, paused=True)
    burst(world, 1, priority=9)
    burst(world, 1, queue="other")
    assert Run.objects.get(pk=world.claim(free=1)[0]).queue == "other"
    assert world.claim() == []
    limit(world, paused=False)
    assert len(world.claim()) == 1


@pytest.mark.parametrize(("claimed_at", "expected"), [(1039, "succeeded"), (1041, "skipped misfire")])
def test_only_the_time_outside_a_queues_pause_counts_as_missed(world, claimed_at, expected):
    job = world.job(run_at=at(0), misfire="skip")
    limit(world.schedule().go(20), paused=True)
    limit(world.go(500).schedule().go(1000), paused=False)
    world.go(claimed_at).work()
    assert history(job) == {0: expected}


def test_time_held_by_max_running_does_not_count_as_missed(world, settings):
    settings.TICKBOOK_LEASE_SECONDS = 1000
    limit(world, max_running=1)
    burst(world, 2, misfire="skip", misfire_grace_seconds=2)
    running = world.claim(free=1)
    for second in range(30):
        world.go(second).schedule()
    world.finish(*running)
    assert world.work() == [0]


def test_time_held_by_a_rate_does_not_count_as_missed_but_an_outage_does(world):
    limit(world, max_per_second=1)
    burst(world, 10, misfire="skip", misfire_grace_seconds=1)
    assert sum(starts_by_second(world, 4)) == 5
    assert not Run.objects.filter(status="skipped").exists()
    assert world.go(60).work() == []
    assert Run.objects.filter(status="skipped").count() == 5


def test_catching_up_is_throttled_across_workers_and_on_time_runs_are_not(world, settings):
    settings.TICKBOOK_CATCHUP_PER_SECOND = 20
    burst(world, 100, run_at=at(-1000))
    assert starts_by_second(world, 2) == [22, 20]
    burst(world, 50)
    assert world.work() == [seconds(world.now)] * 50


def test_jitter_is_stable_for_a_job_and_spreads_jobs(world):
    operations.put_many(
        world.caller, [{"name": "j", "cron": "0 * * * *", "jitter_seconds": 600, "target": TARGET}] * 60
    )
    world.go(3600 + 300).schedule()
    assert 10 < Run.objects.count() < 50
    world.go(7200 + 600).schedule()
    offsets = {}
    for run in Run.objects.all():
        assert seconds(run.scheduled_for) in (3600, 7200)
        offsets.setdefault(run.job_id, []).append((run.due_at - run.scheduled_for).total_seconds())
    assert len(offsets) == 60
    assert all(0 <= first == second < 600 for first, second in offsets.values())


def test_changing_the_jitter_neither_drops_nor_repeats_a_fire_time(world):
    job = world.job(every=100)
    for second, jitter in [(100, 1000), (250, 0), (300, 90), (390, 0)]:
        operations.edit(world.go(second).schedule().caller, job.pk, {"jitter_seconds": jitter})
    world.go(400).schedule()
    assert list(history(job)) == [100, 200, 300, 400]


@pytest.mark.parametrize(
    "wrong",
    [
        {"paused": "yes"},
        {"max_running": 0},
        {"max_running": True},
        {"max_per_second": float("nan")},
        {"x": 1},
    ],
)
def test_wrong_settings_are_refused_by_field(world, wrong):
    with pytest.raises(Invalid) as refusal:
        limit(world, **wrong)
    assert refusal.value.errors.keys() == wrong.keys()


def test_one_claim_keeps_the_clocks_of_several_full_queues(world):
    limit(world, "a", max_running=1), limit(world, "b", max_running=1, paused=True)
    limit(world.go(86_400 * 400.5), "b", paused=False)
    burst(world, 2, queue="a"), burst(world, 2, queue="b")
    assert len(world.claim()) == 2
    held = {queue.name: queue.held(at(86_400 * 400.5 + 1)).total_seconds() for queue in Queue.objects.all()}
    assert held == {"a": 1, "b": 86_400 * 400.5 + 1}
