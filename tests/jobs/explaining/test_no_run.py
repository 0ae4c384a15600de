"""Instants that have no run."""

from datetime import UTC, datetime

import pytest

from jobs import operations
from jobs.models import CatchUpRange, Job
from jobs.scheduler import due
from runs.access.callers import Caller
from runs.errors import Invalid
from runs.loop.presence import Presence
from runs.models import Run
from runs.models.states import ProcessRole
from tests.support.stepping import at

DAY = 86400


def local(text):
    return datetime.fromisoformat(text)


def test_a_pause_its_change_and_its_end(world, ask):
    job = world.job(10)
    operations.pause(Caller("first", at(5)), job.pk, reason="Upgrade")
    world.go(15)
    assert ask(job, 10, "paused", "by first at 2027-01-01 00:00:05", "“Upgrade”", "stays paused").can_backfill
    assert not ask(job, 90, "paused", "It falls in a pause").can_backfill
    ask(job, 12, "not_scheduled", "had also been paused by first")
    operations.pause(Caller("second", at(15)), job.pk, until=at(40), replace=True)
    ask(job, 30, "paused", "changed by second", "resumes automatically at 2027-01-01 00:00:40")
    ask(job, 40, "upcoming", "The job is paused now")
    world.go(45)
    ask(job, 30, "paused", "expired at 2027-01-01 00:00:40")
    ask(job, 40, "overdue", "No scheduler is alive")
    world.schedule()
    ask(job, 30, "paused", "by first", "expired at 2027-01-01 00:00:40")
    ask(job, 40, "waiting")


def test_each_pause_is_described_separately(world, ask):
    job = world.job(10)
    for who, start, backfill in (("first", 5, False), ("second", 25, True)):
        operations.pause(Caller(who, at(start)), job.pk)
        operations.resume(Caller(who, at(start + 10)), job.pk, backfill=backfill)
    operations.pause(Caller("third", at(36)), job.pk)
    operations.cancel(Caller("fourth", at(45)), job.pk)
    world.go(60)
    ask(job, 10, "paused", "resumed by first at 2027-01-01 00:00:15 UTC, without backfill")
    ask(job, 30, "cancelled", "This time was backfilled")
    ask(job, 40, "paused", "by third", "cancelled by fourth")
    ask(job, 50, "not_scheduled", "cancelled by fourth")
    assert ask(job, 75, "not_scheduled", "cancelled by fourth").after is None


def test_cancelling_the_waiting_run_of_a_finished_job_is_no_pause(world, ask):
    job = world.job(run_at=at(10))
    operations.pause(world.go(10).schedule().caller, job.pk, cancel_waiting=True)
    operations.edit(world.go(11).caller, job.pk, {"run_at": at(50)})
    ask(job, 50, "upcoming")
    world.go(30)
    assert "paused" not in ask(job, 20, "not_scheduled").detail


def test_a_one_time_job_that_was_moved_or_paused(world, ask):
    job = world.job(run_at=at(10))
    operations.edit(world.go(5).caller, job.pk, {"run_at": at(20)})
    operations.edit(world.go(25).caller, job.pk, {"run_at": at(40)})
    ask(job, 10, "not_scheduled", "matched an earlier schedule, which was changed by tester")
    ask(job, 20, "not_scheduled", "had not been fired when the job's schedule was changed")
    operations.pause(world.caller, job.pk, until=at(60))
    ask(job, 40, "paused", "When this one-time job resumes")
    world.go(60)
    ask(job, 40, "overdue")


def test_a_one_time_job_made_after_its_time(world, ask):
    job = world.go(100).job(run_at=at(10))
    ask(job, 10, "overdue")
    assert ask(job, 9, "not_scheduled").after == at(10)


def test_a_broken_schedule(world, ask):
    job = world.job(cron="* * * * *")
    Job.objects.filter(pk=job.pk).update(timezone="Atlantis/Capital")
    world.go(130)
    ask(job, 120, "overdue", "cannot be computed")
    world.schedule().go(200)
    for time in (60, 180):
        ask(job, time, "paused", "paused by the scheduler", "Atlantis/Capital")
    operations.edit(world.caller, job.pk, {"timezone": "UTC"})
    operations.resume(world.caller, job.pk)
    assert ask(job, 120, "paused", "resumed by tester").can_backfill


def test_outside_the_life_of_the_schedule(world, ask):
    job = world.go(100).job(cron="* * * * *", starts_at=at(200), ends_at=at(400))
    world.go(500).schedule()
    assert ask(job, 60, "not_scheduled", "did not exist yet").after == at(240)
    assert ask(job, 180, "not_scheduled", "(starts_at)").before is None
    answer = ask(job, 420, "not_scheduled", "(ends_at)", "nearest fire time is 2027-01-01 00:06:00 UTC")
    assert (answer.before, answer.after, answer.can_backfill) == (at(360), None, False)


def test_a_time_is_judged_by_the_schedule_in_force_then(world, ask):
    job = world.job(cron="0 6 * * *")
    operations.edit(world.go(2 * DAY).schedule().caller, job.pk, {"cron": "0 9 * * *"})
    operations.edit(world.go(3 * DAY).schedule().caller, job.pk, {"timezone": "Europe/Berlin"})
    answer = ask(job, DAY + 8 * 3600, "not_scheduled", "was then", "0 6 * * * in UTC", "set later")
    assert (answer.before, answer.after) == (at(DAY + 6 * 3600), at(2 * DAY + 9 * 3600))
    assert answer.can_backfill
    ask(job, 2 * DAY + 6 * 3600, "not_scheduled", "0 9 * * * in UTC", "matched an earlier schedule")
    assert ask(job, local("2027-01-04T09:00"), "upcoming").at == at(3 * DAY + 8 * 3600)


def test_clock_changes(world, ask):
    fixed = world.job(cron="30 1,2 * * *", timezone="America/New_York")
    starred = world.job(cron="30 * * * *", timezone="America/New_York")
    gap = local("2027-03-14T02:30")
    answer = ask(fixed, gap, "not_scheduled", "does not exist", "fires once, at 03:00")
    assert answer.after == datetime(2027, 3, 14, 7, tzinfo=UTC)
    ask(fixed, answer.after, "upcoming")
    ask(starred, gap, "not_scheduled", "clocks go forward", "01:30:00 EST and 2027-03-14 03:30:00 EDT")
    ask(fixed, local("2027-11-07T01:30-04:00"), "upcoming")
    ask(fixed, local("2027-11-07T01:30-05:00"), "not_scheduled", "fires only the first time")
    with pytest.raises(Invalid, match=r"happens twice.*-04:00 or .*-05:00"):
        ask(fixed, local("2027-11-07T01:30"), None)


def test_upcoming_then_overdue(world, ask, monkeypatch):
    monkeypatch.setattr("jobs.schedules.jitter_offset", lambda seed, jitter: at(jitter) - at(0))
    job = world.job(100, jitter_seconds=20)
    world.go(110).schedule()
    ask(job, 100, "upcoming", "jitter delays it by 20 s", "in 10 s", "No scheduler is alive")
    Presence(ProcessRole.SCHEDULER).heartbeat(world.now)
    world.go(125)
    ask(job, 100, "overdue", "5 s ago", "1 scheduler is alive", "run_all")
    world.go(500)
    ask(job, 300, "overdue", "No scheduler is alive (the last heartbeat was at 2027-01-01 00:01:50 UTC)")


def test_a_run_recorded_ahead_is_still_upcoming(world, ask, monkeypatch):
    monkeypatch.setattr("jobs.scheduler.fire_ahead.MIN_BURST_JOBS", 1)
    job = world.job(100)
    world.go(90).schedule()
    assert Run.objects.count() == 1
    assert ask(job, 100, "upcoming", "in 10 s").run is None
    world.go(100)
    ask(job, 100, "waiting")


def test_a_time_in_a_catch_up_range(world, ask, monkeypatch):
    monkeypatch.setattr("jobs.scheduler.due._RUNS_PER_STEP", 2)
    job = world.job(10)
    due.fire_due(world.go(500).now)
    assert CatchUpRange.objects.exists()
    operations.edit(world.caller, job.pk, {"every_seconds": 7})
    ask(job, 200, "overdue", "backlog")
    ask(job, 203, "not_scheduled")


def test_pruning_forgets_runs_but_not_pauses_or_schedules(world, ask):
    job = world.job(10, ends_at=at(100))
    for start, backfill in ((15, False), (35, True)):
        operations.pause(world.go(start).schedule().caller, job.pk)
        operations.resume(world.go(start + 10).caller, job.pk, backfill=backfill)
    world.go(100).schedule().work()
    world.go(40 * DAY).schedule()
    for time in (10, 40, 70):
        assert not ask(job, time, "pruned", "up to 2027-01-01 00:01:10 UTC", "30 days").can_backfill
    ask(job, 20, "paused")
    ask(job, 25, "not_scheduled")
    ask(job, 80, "succeeded")


@pytest.mark.parametrize("limit", ["MAX_EVENTS_READ", "MAX_EVENTS_SEARCHED"])
def test_it_says_so_when_the_trail_is_too_long_to_read(world, ask, monkeypatch, limit):
    monkeypatch.setattr(f"jobs.operations.job_history.{limit}", 3)
    job = world.job(10)
    operations.pause(world.go(5).caller, job.pk)
    for time in range(21, 26):
        operations.edit(world.go(time).caller, job.pk, {"ends_at": at(1000 + time)})
    world.go(50)
    ask(job, 10, "paused", "This may be wrong", "back to 2027-01-01 00:00:23")
    assert "wrong" not in ask(job, 40, "paused", "stays paused").detail
