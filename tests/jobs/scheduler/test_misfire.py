"""Misfire policies, after an outage of the schedulers or the workers."""

import pytest

from jobs import operations
from jobs.models import CatchUpRange, Job
from jobs.scheduler import due
from runs import leases
from runs.models import Run
from tests.support.stepping import at, history, seconds

MONTH = 30 * 86400


def outage(world, who, until):
    if who == "workers":
        for second in range(int(seconds(world.now)), until, 5):
            world.go(second).schedule()
    world.go(until).schedule()


# Without workers the scheduler takes a step for every 5 seconds of the outage.
@pytest.mark.parametrize("who", ["schedulers", pytest.param("workers", marks=pytest.mark.slow)])
@pytest.mark.parametrize("overlap", ["allow", "skip", "queue", "replace"])
@pytest.mark.parametrize(
    ("policy", "until", "ran"),
    [
        ("run_all", 350, [100, 200, 300]),
        ("run_latest", 350, [300]),
        ("run_latest", 405, [400]),
        ("skip", 350, []),
        ("skip", 405, [400]),
    ],
)
def test_a_policy_acts_the_same_whether_schedulers_or_workers_were_down(
    world, who, overlap, policy, until, ran
):
    job = world.job(every=100, misfire=policy, misfire_grace_seconds=20, overlap=overlap)
    outage(world, who, until)
    assert world.work() == ran
    skipped = Run.objects.filter(job_id=job.pk, status="skipped", reason="misfire")
    assert sum(run.skipped_count for run in skipped) == until // 100 - len(ran)


@pytest.mark.parametrize("who", ["schedulers", "workers"])
def test_waiting_behind_a_run_that_itself_waits_for_a_worker_counts(world, who):
    world.job(every=10, misfire="skip", misfire_grace_seconds=25, overlap="queue")
    outage(world, who, 100)
    assert world.work() == [80, 90, 100]


def test_a_run_is_on_time_until_its_grace_is_over(world):
    world.job(run_at=at(0), misfire="skip"), world.job(run_at=at(1), misfire="skip")
    world.go(1).schedule()
    assert world.go(61).work() == [1]


def test_the_tick_is_added_to_the_grace(world, settings):
    settings.TICKBOOK_TICK_SECONDS = 60
    world.job(every=100, misfire="skip", misfire_grace_seconds=5)
    assert world.go(160).schedule().go(164).work() == [100]


def test_on_time_runs_go_before_missed_ones_which_go_oldest_first(world):
    world.job(every=100)
    assert world.go(410).schedule().work() == [400, 100, 200, 300]


def test_a_worker_that_returns_before_the_schedulers_knows_what_is_stale(world):
    job = world.job(every=100, misfire="run_latest")
    world.go(100).schedule()
    assert world.go(280).work() == []
    assert world.schedule().work() == [200]
    assert history(job) == {100: "skipped misfire", 200: "succeeded"}


@pytest.mark.parametrize("missed_first", [False, True])
def test_the_latest_stays_the_latest_when_the_job_is_paused(world, missed_first):
    job = world.job(every=100, misfire="run_latest")
    world.go(100).schedule().go(170 if missed_first else 110).schedule()
    operations.pause(world.caller, job.pk)
    assert world.go(900).work() == []
    operations.resume(world.caller, job.pk)
    assert world.work() == [100]


@pytest.mark.parametrize(("policy", "ran"), [("run_all", [-500]), ("run_latest", [-500]), ("skip", [])])
def test_a_one_time_job_in_the_past_follows_its_policy(world, policy, ran):
    world.job(run_at=at(-500), misfire=policy)
    assert world.schedule().work() == ran


def test_a_retry_and_a_manual_run_are_never_missed(world):
    job = world.job(run_at=at(0), misfire="skip")
    world.finish(*world.schedule().claim(), outcome="failed")
    operations.run_now(world.go(1).caller, job.pk)
    assert world.go(9000).work() == [0, 1]


def test_a_month_of_skipped_seconds_is_one_record(world):
    job = world.job(every=1, misfire="skip", misfire_grace_seconds=2)
    world.go(MONTH).schedule()
    on_time = dict.fromkeys([MONTH - 2, MONTH - 1, MONTH], "waiting")
    assert history(job) == {1: f"skipped misfire x{MONTH - 3} to {MONTH - 3}", **on_time}


def test_a_month_of_seconds_to_run_takes_bounded_steps_and_delays_nothing(world):
    behind, other = world.job(every=1), world.job(run_at=at(MONTH))
    assert due.fire_due(at(MONTH)) == 2
    assert Run.objects.count() < 2100
    assert history(other) == {MONTH: "waiting"}
    assert Job.objects.get(pk=behind.pk).next_run_at == at(MONTH + 1)

    before = Run.objects.count()
    due.fire_catch_up_ranges(at(MONTH))
    assert Run.objects.count() == before + 2000
    operations.cancel(world.go(MONTH).caller, behind.pk)
    assert sum(run.stretch_count or 1 for run in Run.objects.filter(job_id=behind.pk)) == MONTH


def test_a_catch_up_range_is_fired_to_its_end_though_the_schedule_was_edited(world):
    job = world.job(every=1)
    operations.edit(world.go(2500).caller, job.pk, {"every_seconds": 1000})
    world.go(3000).schedule()
    assert list(history(job)) == [*range(1, 2501), 3000]
    assert not CatchUpRange.objects.exists()


def test_under_queue_nothing_overtakes_a_catch_up_range(world):
    job = world.job(every=1, overlap="queue")
    due.fire_due(at(2500))
    due.fire_due(at(2501))
    assert list(history(job)) == list(range(1, 2001))
    world.go(2501).schedule()
    assert history(job) == dict.fromkeys(range(1, 2502), "waiting")


def test_a_run_that_was_handed_back_can_still_be_missed(world):
    job = world.job(run_at=at(0), misfire="skip")
    (run_id,) = world.schedule().claim(free=0, ahead=1)
    leases.release([world.leases[run_id]], world.now)
    assert (world.go(900).work(), history(job)) == ([], {0: "skipped misfire"})


@pytest.mark.parametrize(
    ("old", "new", "edited_at", "ran"),
    [("skip", "run_all", 110, [100]), ("run_all", "skip", 270, []), ("run_all", "run_latest", 270, [200])],
)
def test_a_new_policy_reaches_the_runs_that_wait(world, old, new, edited_at, ran):
    job = world.job(every=100, misfire=old)
    operations.edit(world.go(edited_at).schedule().caller, job.pk, {"misfire": new})
    assert world.go(280).work() == ran
