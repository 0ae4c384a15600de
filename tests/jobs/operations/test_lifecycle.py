"""Pausing, resuming, cancelling and deleting jobs."""

import pytest

from jobs import operations
from runs.errors import Conflict, Invalid
from runs.models import Run
from tests.support.stepping import at, history, seconds


def trail(job):
    return [(event.action, event.actor) for event in job.events.order_by("id")]


def test_pause_keeps_what_was_fired_skips_what_was_due_and_makes_no_more(world):
    job = world.job(every=10)
    world.go(10).schedule()
    operations.pause(world.go(35).caller, job.pk)
    world.go(60).schedule().work()
    assert history(job) == {10: "succeeded", 20: "skipped paused x2 to 30"}


def test_cancel_waiting_leaves_the_running_run_and_its_retries(world):
    job = world.job(every=10, backoff_seconds=0)
    running = world.go(20).schedule().claim(free=1)
    operations.pause(world.caller, job.pk, cancel_waiting=True)
    world.finish(*running, outcome="failed")
    world.work()
    assert history(job) == {10: "succeeded", 20: "cancelled paused"}


def test_resume_goes_on_from_the_next_future_fire_time(world):
    job = world.job(every=10)
    operations.pause(world.go(5).caller, job.pk)
    assert seconds(operations.resume(world.go(45).caller, job.pk).next_run_at) == 50
    assert world.schedule().work() == []


def test_resume_with_backfill_runs_those_of_the_pause_and_no_others(world):
    job = world.job(every=10)
    world.go(10).schedule()
    operations.pause(world.go(25).caller, job.pk, cancel_waiting=True)
    operations.resume(world.go(45).caller, job.pk, backfill=True)
    assert world.go(50).schedule().work() == [50, 20, 30, 40]
    assert history(job)[10] == "cancelled paused"


@pytest.mark.parametrize("first", ["scheduler", "edit"])
def test_a_pause_ends_at_its_until_however_late_anyone_notices(world, first):
    job = world.job(every=10)
    operations.pause(world.caller, job.pk, reason="Maintenance", until=at(30))
    assert world.go(29).schedule().work() == []
    if first == "edit":
        operations.edit(world.go(55).caller, job.pk, {"every_seconds": 100})
    assert world.go(55).schedule().work() == [30, 40, 50]
    job.refresh_from_db()
    assert (job.status, job.pause_reason, job.paused_until) == ("active", "", None)
    assert ("resumed", "scheduler") in trail(job)


def test_an_until_in_the_past_is_refused(world):
    with pytest.raises(Invalid, match="until"):
        operations.pause(world.caller, world.job(every=10).pk, until=at(-1))


@pytest.mark.parametrize("paused_at", [5, 15])
@pytest.mark.parametrize(("misfire", "expected"), [("run_all", "succeeded"), ("skip", "skipped misfire")])
def test_a_one_time_job_outlasts_a_pause(world, paused_at, misfire, expected):
    job = world.job(run_at=at(10), misfire=misfire)
    operations.pause(world.go(paused_at).caller, job.pk)
    assert world.go(500).schedule().work() == []
    operations.resume(world.caller, job.pk)
    world.schedule().work()
    assert history(job) == {10: expected}


def test_cancel_ends_waiting_runs_and_lets_a_running_one_finish_without_a_retry(world):
    job = world.job(every=10)
    running = world.go(20).schedule().claim(free=1)
    operations.cancel(world.go(31).caller, job.pk)
    world.finish(*running, outcome="failed")
    assert world.go(500).schedule().work() == []
    assert history(job) == {10: "failed", 20: "cancelled cancelled", 30: "skipped cancelled"}
    with pytest.raises(Conflict):
        operations.resume(world.caller, job.pk)


def test_each_can_be_repeated_and_leaves_one_event(world):
    job = world.job(every=10)
    operations.pause(world.caller, job.pk, reason="Maintenance", until=at(99))
    assert operations.pause(world.caller, job.pk).paused_until == at(99)
    for operation in (operations.resume, operations.resume, operations.cancel, operations.cancel):
        operation(world.caller, job.pk)
    assert [action for action, _ in trail(job)] == ["created", "paused", "resumed", "cancelled"]


def test_resuming_an_active_job_drops_nothing_that_is_due(world):
    job = world.job(every=10)
    operations.resume(world.go(25).caller, job.pk)
    assert world.schedule().work() == [10, 20]


def test_deleting_a_job_removes_its_history_once_its_last_run_has_ended(world):
    job, other = world.job(every=10), world.job(run_at=at(25))
    world.go(10).schedule().work()
    running = world.go(20).schedule().claim()
    operations.delete(world.caller, job.pk)
    world.go(25).schedule()
    assert history(job) == {20: "running"}
    world.finish(*running)
    world.schedule()
    assert list(Run.objects.values_list("job_id", flat=True)) == [other.pk]
    assert trail(job) == [("deleted", "tester")]


@pytest.mark.parametrize("runs_out", [False, True])
def test_a_run_from_before_a_pause_is_not_the_latest_once_the_job_has_fired_again(world, runs_out):
    job = world.job(100, misfire="run_latest")
    world.go(100).schedule()
    operations.pause(world.caller, job.pk, until=at(250) if runs_out else None)
    world.go(240).schedule()
    if not runs_out:
        operations.resume(world.go(250).caller, job.pk)
    world.go(290).schedule()
    assert history(job) == {100: "waiting"}
    world.go(301).schedule()
    assert history(job) == {100: "skipped misfire", 300: "waiting"}
