"""Removing expired runs and one-time jobs."""

import pytest
from django.core.management import call_command

from jobs import operations
from jobs.models import AuditEvent, Job
from jobs.scheduler import pruning
from runs.errors import Invalid
from runs.models import Attempt, Run
from runs.queue import operations as run_operations
from tests.support.stepping import TARGET, at, history

DAY = 86400


@pytest.fixture(autouse=True)
def _one_day(settings):
    settings.TICKBOOK_RETENTION_DAYS = 1


def run_until(world, last, outcome="succeeded"):
    for second in range(10, last + 1, 10):
        world.go(second).schedule().work(outcome)


def test_runs_go_by_when_they_finished_and_a_job_keeps_its_last_few(world):
    job = world.job(every=10, ends_at=at(60))
    run_until(world, 60)
    world.go(DAY + 25).schedule()
    assert list(history(job)) == [30, 40, 50, 60]
    world.go(9 * DAY).schedule()
    assert list(history(job)) == [40, 50, 60]
    assert Attempt.objects.count() == 3
    assert pruning.prune_runs(world.now) == 0


def test_kept_runs_make_room_for_later_ones(world):
    job = world.job(every=DAY)
    for day in range(1, 9):
        world.go(day * DAY).schedule().work()
    assert [time / DAY for time in history(job)] == [6, 7, 8]


def test_an_unfinished_run_is_kept_however_old(world):
    job = world.job(every=10, ends_at=at(50), max_attempts=1)
    run_until(world, 50, "failed")
    run_operations.retry(world.caller, Run.objects.get(scheduled_for=at(10)).pk)
    world.go(9 * DAY).schedule()
    assert history(job) == {10: "waiting", 30: "failed", 40: "failed", 50: "failed"}


def test_a_pruned_fire_time_is_not_reopened(world):
    job = world.job(every=10, ends_at=at(60))
    run_until(world, 60)
    world.go(2 * DAY).schedule()
    with pytest.raises(Invalid, match="pruned"):
        operations.backfill(world.caller, job.pk, at(30), at(60))
    assert operations.backfill(world.caller, job.pk, at(31), at(60)) == 0
    operations.edit(world.caller, job.pk, {"ends_at": at(70)})
    assert world.schedule().work() == []


def test_a_finished_one_time_job_is_cleared_and_cannot_come_back(world):
    definition = {"run_at": at(10), "target": TARGET}
    operations.put(world.caller, "k", definition)
    world.go(10).schedule().go(50).work()
    world.go(DAY + 49).schedule()
    assert operations.put(world.caller, "k", definition)[0].status == "completed"
    world.go(DAY + 51).schedule()
    assert [model.objects.count() for model in (Job, Run, Attempt, AuditEvent)] == [0, 0, 0, 0]
    with pytest.raises(Invalid, match="run_at"):
        operations.put(world.caller, "k", definition)


def test_a_cancelled_reminder_is_cleared_unless_it_was_put_back(world):
    definition = {"run_at": at(100 * DAY), "target": TARGET}
    for key in ("gone", "back"):
        operations.put(world.caller, key, definition)
        operations.cancel_by_key(world.caller, key)
    operations.put(world.caller, "back", definition)
    world.go(DAY - 1).schedule()
    assert Job.objects.count() == 2
    world.go(DAY + 1).schedule()
    assert Job.objects.get().key == "back"


def test_a_one_time_job_stays_while_it_has_a_recent_run_or_a_new_time(world):
    rerun, moved = world.job(run_at=at(10)), world.job(run_at=at(10))
    world.go(10).schedule().work()
    operations.run_now(world.go(DAY).caller, rerun.pk)
    operations.edit(world.caller, moved.pk, {"run_at": at(9 * DAY)})
    world.work()
    world.go(DAY + 20).schedule()
    assert (Job.objects.count(), Run.objects.count()) == (2, 3)
    world.go(3 * DAY).schedule()
    assert Job.objects.get() == moved


def test_what_a_dependent_needs_outlasts_retention(world):
    early, late = world.job(run_at=at(10)), world.job(run_at=at(5 * DAY))
    joined = world.job(depends_on=[early.pk, late.pk])
    world.go(10).schedule().work()
    world.go(4 * DAY).schedule().go(5 * DAY).schedule().work()
    world.schedule()
    assert (history(early), history(joined)) == ({10: "succeeded"}, {5 * DAY: "waiting"})


def test_the_audit_event_of_a_deletion_expires(world):
    operations.delete(world.caller, world.job(every=10).pk)
    world.go(DAY - 1).schedule()
    assert AuditEvent.objects.get().action == "deleted"
    world.go(DAY + 1).schedule()
    assert not AuditEvent.objects.exists()


def test_the_command_prunes_in_as_many_batches_as_it_takes(world, monkeypatch, capsys):
    job = world.job(every=1, ends_at=at(1200))
    world.go(1200).schedule()
    operations.cancel(world.caller, job.pk)
    monkeypatch.setattr("runs.db.clock.now", lambda: at(2 * DAY))
    call_command("prune_runs")
    assert list(history(job)) == [1198, 1199, 1200]
    assert "1,200 runs" in capsys.readouterr().out
