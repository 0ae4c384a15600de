"""Instants that have a run."""

from jobs import operations
from runs.access.callers import Caller
from runs.loop.presence import Presence
from runs.models import Run
from runs.models.states import ProcessRole
from runs.queue import operations as run_operations
from tests.support.stepping import at

TRACEBACK = """Traceback (most recent call last):
  File "tasks.py", line 3, in report
    connect()
ValueError: no such ledger
with a second line"""


def run_for(job, time):
    return Run.objects.get(job_id=job.pk, scheduled_for=at(time))


def test_a_run_from_waiting_to_its_end(world, ask):
    job = world.job(100, max_attempts=2)
    world.go(102).schedule()
    assert ask(job, 100, "waiting", "No live worker serves the queue default").run == run_for(job, 100)
    Presence(ProcessRole.WORKER, ["mail"]).heartbeat(world.now)
    ask(job, 100, "waiting", "No live worker")
    Presence(ProcessRole.WORKER, ["*"]).heartbeat(world.now)
    assert "No live" not in ask(job, 100, "waiting", "waits for a free worker").detail
    (run_id,) = world.claim()
    world.go(107)
    ask(job, 100, "running", "started at 2027-01-01 00:01:42 UTC, 2 s after it was due", "on w1 for 5 s")
    world.finish(run_id, outcome="timed_out", error="It took too long.")
    ask(job, 100, "waiting", "Attempt 1 timed out: “It took too long.”", "waits for its next attempt")
    world.go(130).claim()
    world.finish(run_id, outcome="failed", error=TRACEBACK)
    ask(job, 100, "failed", "after 2 attempts", "Attempt 2 failed: “ValueError: no such ledger”")
    run_operations.retry(world.caller, run_id)
    world.work()
    ask(job, 100, "succeeded", "on attempt 3")


def test_a_run_whose_worker_has_gone_silent(world, ask):
    job = world.job(100)
    world.go(100).schedule().claim()
    world.go(140)
    ask(job, 100, "running", "Its lease expired at 2027-01-01 00:02:10 UTC")


def test_what_a_queue_and_an_earlier_run_hold_back(world, ask):
    job = world.job(10, overlap="queue")
    (first,) = world.go(10).schedule().claim()
    world.go(20).schedule()
    assert ask(job, 20, "waiting", f"waits for run {first},").other_runs == [first]
    run_operations.set_queue(world.caller, "default", {"max_running": 1, "max_per_second": 0.5})
    ask(job, 20, "waiting", "at its limit of 1 running", "at most 0.5 start a second")
    run_operations.set_queue(world.caller, "default", {"paused": True})
    ask(job, 20, "waiting", "The queue default is paused")


def test_catching_up(world, ask):
    job = world.job(100)
    world.go(190).schedule()
    ask(job, 100, "waiting", "It was missed, so runs that are on time go first")


def test_a_skipped_range_keeps_its_schedule_and_is_found_behind_other_skips(world, ask):
    job = world.job(10, misfire="skip", misfire_grace_seconds=1)
    world.go(95).schedule()
    operations.edit(world.caller, job.pk, {"every_seconds": 7})
    manual, _ = operations.run_now(world.caller, job.pk, scheduled_for=at(45))
    run_operations.cancel(world.caller, manual.pk)
    answer = ask(job, 50, "skipped", "it was missed: 45 s after", "9 fire times")
    assert (answer.run, answer.at, answer.can_backfill) == (run_for(job, 10), at(50), True)
    ask(job, 49, "not_scheduled", "was then “Every 10 seconds”", "matches the current schedule")
    operations.backfill(world.caller, job.pk, at(50), at(50))
    ask(job, 50, "waiting", "backfilled")
    ask(job, 40, "skipped", "4 fire times")
    assert ask(job, 70, "skipped", "4 fire times").run == run_for(job, 60)


def test_overlap_names_the_run_that_was_unfinished_then(world, ask):
    job = world.job(10, overlap="skip", max_attempts=1)
    world.go(10).schedule().work("failed")
    (slow,) = world.go(20).schedule().claim()
    world.go(30).schedule()
    ask(job, 30, "skipped", f"run {slow}, for 2027-01-01 00:00:20 UTC, was unfinished", "still running")
    world.go(35).finish(slow)
    run_operations.retry(world.caller, run_for(job, 10).pk)
    assert ask(job, 30, "skipped", "ended at 2027-01-01 00:00:35").other_runs == [slow]


def test_replaced_runs(world, ask):
    job = world.job(10, overlap="replace")
    (first,) = world.go(10).schedule().claim()
    world.go(20).schedule()
    ask(job, 10, "running", "asked to stop")
    world.go(30).schedule().finish(first, outcome="cancelled")
    ask(job, 10, "cancelled", "a later run replaced it")
    ask(job, 20, "skipped", "a later run took its place")


def test_who_cancelled_a_run(world, ask):
    job = world.job(10)
    world.go(20).schedule()
    run_operations.cancel(Caller("first", at(21)), run_for(job, 10).pk)
    operations.pause(Caller("second", at(31)), job.pk, reason="Audit", cancel_waiting=True)
    operations.resume(Caller("second", at(32)), job.pk)
    world.go(40).schedule()
    operations.cancel(Caller("third", at(51)), job.pk)
    world.go(60)
    ask(job, 10, "cancelled", "first cancelled the run at 2027-01-01 00:00:21")
    ask(job, 20, "cancelled", "paused by second")
    ask(job, 30, "skipped", "paused before it was fired", "by second", "“Audit”")
    ask(job, 40, "cancelled", "third cancelled the job")
    ask(job, 50, "skipped", "third cancelled the job")


def test_a_manual_run_is_found_by_its_second_however_far_back(world, ask, monkeypatch):
    monkeypatch.setattr("jobs.explaining.run_lookup.MAX_RUNS_SEARCHED", 2)
    job = world.job(10)
    plain, _ = operations.run_now(world.go(3.25).caller, job.pk)
    keyed, _ = operations.run_now(world.go(5.5).caller, job.pk, request_key="click")
    world.go(50).schedule().work()
    assert ask(job, 3, "succeeded", "run manually").run == plain
    assert ask(job, 5, "succeeded").run == keyed
    ask(job, 4, "not_scheduled")


def test_a_manual_run_does_not_hide_why_the_schedule_made_none(world, ask):
    job = world.job(10)
    operations.pause(world.caller, job.pk)
    run, _ = operations.run_now(world.go(15).caller, job.pk, scheduled_for=at(10))
    ask(job, 10, "paused", f"Run {run.pk}, started manually, is also for this time")


def test_a_whole_second_stands_for_a_fire_time_within_it(world, ask):
    job = world.job(run_at=at(10.5))
    assert ask(job, 10, "upcoming").at == at(10.5)
    world.go(11).schedule().work()
    ask(job, 10, "succeeded")
    ask(job, 10.25, "not_scheduled")
