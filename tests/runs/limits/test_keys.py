"""Which of a limit key's runs are let through, and when."""

from collections import Counter

import pytest
from django.contrib.auth.models import Group

from jobs import operations
from runs import queue
from runs.limits.keys import TeamKey, request_key_checks
from runs.models import KeyCheck, LimitKey, Run
from runs.queue import clock_rewind
from runs.queue import operations as run_operations
from runs.queue.key_holds import planning, reading
from tests.runs.limits.support import burst, key, stages, starts_by_second
from tests.support.keyed_runs import add_runs
from tests.support.stepping import at, seconds


def test_only_the_runs_that_could_start_are_ready(world):
    burst(world, 10, limit=key(max_running=2))
    assert stages() == {"ready": 2, "limited": 8}
    first = world.claim(free=1)
    assert (len(world.claim()), world.claim()) == (1, [])
    world.finish(*first)
    assert (len(world.claim()), world.claim()) == (1, [])
    assert stages() == {"": 3, "limited": 7}


def test_a_full_key_delays_no_other_key_or_team(world):
    burst(world, 3, limit=key(max_running=1), priority=9)
    burst(world, 3, limit=key("other", max_running=1))
    burst(world, 3, limit=key(max_running=1), team=Group.objects.create(name="sales").name)
    burst(world, 3)
    assert len(world.claim()) == 6


def test_keys_may_have_any_characters(world):
    names = ["NULL", "{a,b}", '"', "\\", "%s %(x)s", "'", "é", "e\u0301", "É", "\U0001f600" * 200]
    for name in names:
        burst(world, 2, limit=key(name, max_running=1))
    for _ in range(2):
        run_ids = world.claim()
        started = Run.objects.filter(pk__in=run_ids).values_list("limit_key", flat=True)
        assert sorted(started) == sorted(names)
        world.finish(*run_ids)


def test_a_retry_frees_the_key_and_then_waits_for_it(world):
    burst(world, 2, limit=key(max_running=1), backoff_seconds=1)
    (first,) = world.claim()
    world.finish(first, outcome="failed")
    (second,) = world.claim()
    assert (world.go(5).claim(), stages(pk=first)) == ([], {"limited": 1})
    world.finish(second)
    assert world.claim() == [first]


def test_a_dead_workers_place_comes_back_with_its_lease(world, settings):
    burst(world, 2, limit=key(max_running=1), max_attempts=1)
    world.claim()
    assert world.go(settings.TICKBOOK_LEASE_SECONDS - 1).claim() == []
    assert len(world.go(settings.TICKBOOK_LEASE_SECONDS + 1).claim()) == 1


def test_cancelling_the_ready_run_lets_the_next_through(world):
    burst(world, 2, limit=key(max_running=1))
    run_operations.cancel(world.caller, Run.objects.get(stage="ready").pk)
    assert len(world.claim()) == 1


def test_the_timer_lets_a_run_through_if_no_check_was_requested(world):
    burst(world, 2, limit=key(max_running=1))
    world.finish(*world.claim())
    KeyCheck.objects.all().delete()
    assert world.claim() == []
    assert len(world.go(planning.MAX_INTERVAL.total_seconds()).claim()) == 1


def test_a_key_that_waits_for_a_worker_is_looked_at_less_and_less(world):
    burst(world, 20, limit=key(max_per_second=10), misfire_grace_seconds=1000)
    looks = 0
    while (due := seconds(LimitKey.objects.get().check_at)) < 120:
        looks += queue.check_due_keys(at(due))
    assert looks < 10


# Order


def test_runs_go_in_order_across_queues_and_a_higher_priority_goes_first(world):
    for tenths, name in enumerate("abbab"):
        burst(world.go(tenths / 10), 1, queue=name, limit=key(max_running=1))
    burst(world.go(1), 1, queue="c", priority=1, limit=key(max_running=1))
    assert world.work() == [1, 0, 0.1, 0.2, 0.3, 0.4]


def test_a_paused_queue_does_not_block_the_key(world):
    run_operations.set_queue(world.caller, "paused", {"paused": True})
    burst(world, 2, queue="paused", limit=key(max_running=1))
    burst(world.go(1), 2, limit=key(max_running=1))
    assert world.work() == [1, 1]
    run_operations.set_queue(world.caller, "paused", {"paused": False})
    assert world.work() == [0, 0]


def test_a_queue_that_nobody_serves_blocks_the_key_briefly_and_is_first_again_later(world):
    burst(world, 2, queue="busy", limit=key(max_running=1))
    burst(world, 30, limit=key(max_running=1))
    assert starts_by_second(world, 3, polls=4, queues=["default"]) == [0, 2, 4]
    running = world.claim(queues=["default"])
    world.go(25).renew()
    world.go(40).schedule().finish(*running)
    assert world.claim(queues=["default"]) == []
    assert len(world.go(41).claim(queues=["busy"])) == 1


def test_a_job_with_a_smaller_max_running_runs_within_it_and_neither_job_starves(world):
    for second, (count, most) in enumerate([(3, 3), (1, 1), (3, 3)]):
        burst(world.go(second), count, limit=key(max_running=most))
    first, *others = world.claim()
    world.finish(*others)
    assert world.claim() == []
    world.finish(first)
    alone = world.claim()
    assert (len(alone), world.claim()) == (1, [])
    world.finish(*alone)
    assert len(world.claim()) == 3


# Rates


def test_a_rate_holds_and_is_reached(world):
    burst(world, 30, limit=key(max_per_second=10))
    assert stages()["ready"] <= 5
    assert starts_by_second(world, 2, polls=10) == [11, 10]


def test_a_fast_rate_is_reached(world):
    add_runs("sales", "k", limited=1500, max_running=None, max_per_second=1000)
    request_key_checks([TeamKey(Group.objects.get().pk, "k")])
    assert 990 <= sum(len(world.go(tenths / 10).claim(free=1000)) for tenths in range(10)) <= 1001


def test_a_slow_rate_is_reached_and_its_runs_are_not_missed(world):
    burst(world, 3, limit=key(max_per_second=1 / 60), misfire="skip", misfire_grace_seconds=1)
    started = [second for second in (0, 1, 59, 60, 119, 120) if world.go(second).work()]
    assert started == [0, 60, 120]


def test_a_job_with_a_slower_rate_starves_neither_itself_nor_a_faster_one(world):
    for count, rate in [(2, 100), (1, 0.5), (2, 100)]:
        burst(world, count, limit=key(max_per_second=rate))
    assert starts_by_second(world, 3, polls=4) == [2, 0, 3]


def test_an_idle_key_is_forgotten_but_not_while_its_rate_matters(world):
    burst(world, 1, limit=key("counted", max_running=1))
    burst(world, 1, limit=key(max_per_second=0.001))
    world.work()
    assert list(LimitKey.objects.values_list("key", flat=True)) == ["k"]
    burst(world.go(900), 1, limit=key(max_per_second=0.001))
    assert (world.work(), world.go(1000).work()) == ([], [900])
    world.go(2 * 86400).claim()
    assert not LimitKey.objects.exists()


def test_a_clock_that_goes_back_does_not_stop_a_rate(world):
    job = world.job(every=10**6, starts_at=at(10**6), limit=key(max_per_second=1))
    for _ in range(2):
        operations.run_now(world.go(5000).caller, job.pk)
    assert len(world.work()) == 1
    clock_rewind.rewind(at(100))
    assert (len(world.go(100).work()), len(world.go(101).work())) == (0, 1)


@pytest.mark.parametrize(
    ("limit", "queues", "expected"),
    [
        (key(max_per_second=1), ["*"], True),
        (key(max_per_second=1), ["other"], False),
        (key(max_running=1), ["*"], False),
    ],
)
def test_a_worker_that_runs_once_waits_only_for_a_rate_in_its_own_queues(world, limit, queues, expected):
    burst(world, 2, limit=limit)
    assert (len(world.claim()), world.claim()) == (1, [])
    assert queue.lets_runs_through_later(queues, world.now, world.now) == expected


# Batches


def test_a_flood_of_checks_delays_neither_another_team_nor_a_later_check(world):
    (later,), (quiet,) = add_runs("a", "k", limited=1), add_runs("b", "k", limited=1)
    flood = [(later.team_id, str(n)) for n in range(50)]
    keys = [*flood, (quiet.team_id, "k"), *flood, (later.team_id, "k")]
    KeyCheck.objects.bulk_create(KeyCheck(team_id=team_id, key=name) for team_id, name in keys)
    assert queue.check_keys(world.now, limit=10) <= 10
    assert stages() == {"ready": 2}


def test_a_flood_of_timers_does_not_delay_another_team(world):
    (quiet,), flooding = add_runs("b", "k", limited=1), Group.objects.create(name="a")
    flood = [LimitKey(team_id=flooding.pk, key=str(n), check_at=at(0)) for n in range(50)]
    LimitKey.objects.bulk_create([*flood, LimitKey(team_id=quiet.team_id, key="k", check_at=at(1))])
    assert queue.check_due_keys(at(2), limit=10) < 20
    assert stages() == {"ready": 1}


def test_many_checks_of_one_key_go_in_one_batch(world):
    (run,) = add_runs("a", "k", limited=1)
    KeyCheck.objects.bulk_create(KeyCheck(team_id=run.team_id, key="k") for _ in range(2000))
    assert queue.check_key_backlog(world.now) == 2000


def test_keys_and_runs_that_do_not_fit_in_one_batch_follow_at_once(world, monkeypatch):
    for name, value in {"MAX_READY": 3, "MAX_ROWS_NEEDED": 6}.items():
        monkeypatch.setattr(planning, name, value)
    monkeypatch.setattr(reading, "_MAX_ROWS", 1)
    runs = add_runs("a", "v", "w", "x", "y", limited=5) + add_runs("a", "z", ready=20)
    request_key_checks(TeamKey(run.team_id, run.limit_key) for run in runs)
    world.claim(free=0)
    ready = Counter(Run.objects.filter(stage="ready").values_list("limit_key", flat=True))
    assert ready == dict.fromkeys("vwxyz", 2)
