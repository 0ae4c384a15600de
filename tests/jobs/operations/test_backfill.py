"""Backfilling past fire times."""

import pytest

from jobs import operations
from jobs.models import Job
from runs.errors import Invalid
from runs.models import Run
from runs.queue import operations as run_operations
from tests.support.stepping import at, history


def backfill(world, job, start, end, **options):
    return operations.backfill(world.caller, job.pk, at(start), at(end), **options)


def test_a_new_job_can_be_run_for_the_past_once(world):
    job = world.job(cron="* * * * *")
    assert backfill(world, job, -180, -60) == 3
    assert backfill(world, job, -240, -60) == 1
    assert world.work() == [-240, -180, -120, -60]
    assert set(Run.objects.values_list("trigger", flat=True)) == {"backfill"}


def test_it_revives_skipped_and_cancelled_runs_under_their_keys_and_passes_over_the_rest(world):
    job = world.job(every=100, max_attempts=1, misfire="skip")
    world.go(100).schedule().work()
    world.go(200).schedule().work(outcome="failed")
    run_operations.cancel(world.go(300).schedule().caller, Run.objects.get(status="waiting").pk)
    world.go(500).schedule()
    before = set(Run.objects.values_list("id", "idempotency_key"))
    assert backfill(world, job, 1, 500) == 2
    assert world.work() == [500, 300, 400]
    assert set(Run.objects.values_list("id", "idempotency_key")) == before


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (
            30,
            40,
            {10: "skipped paused x2 to 20", 30: "waiting", 40: "waiting", 50: "skipped paused x2 to 60"},
        ),
        (5, 10, {10: "waiting", 20: "skipped paused x5 to 60"}),
        (20, 50, {10: "skipped paused", **dict.fromkeys([20, 30, 40, 50], "waiting"), 60: "skipped paused"}),
        (55, 65, {10: "skipped paused x5 to 50", 60: "waiting"}),
        (31, 39, {10: "skipped paused x6 to 60"}),
    ],
)
@pytest.mark.parametrize("edited", [False, True])
def test_it_splits_a_skipped_range(world, start, end, expected, edited):
    job = world.job(every=10, ends_at=at(60))
    operations.pause(world.go(65).caller, job.pk)
    if edited:
        operations.edit(world.caller, job.pk, {"starts_at": at(1000), "ends_at": None})
    backfill(world, job, start, end)
    assert history(job) == expected


def test_a_dry_run_counts_and_stores_nothing(world):
    job = world.job(every=10, misfire="skip", misfire_grace_seconds=1)
    before = Job.objects.values().get()
    assert backfill(world.go(65), job, 30, 50, dry_run=True) == 3
    assert (history(job), Job.objects.values().get(), job.events.count()) == ({}, before, 1)
    assert backfill(world, job, 30, 50) == 3


def test_a_time_that_is_due_is_not_both_backfilled_and_skipped(world):
    job = world.job(every=10, misfire="skip", misfire_grace_seconds=1)
    backfill(world.go(35), job, 10, 10)
    world.schedule()
    assert history(job) == {10: "waiting", 20: "skipped misfire x2 to 30"}


def test_a_manual_run_has_a_key_of_its_own(world):
    job = world.job(cron="* * * * *")
    operations.run_now(world.caller, job.pk, scheduled_for=at(-60))
    assert backfill(world, job, -60, -60) == 1
    assert world.work() == [-60, -60]


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [(-60, 1, "end: The future"), (-1, -2, "end: This is before"), (-1e7, 0, "50,000")],
)
def test_refusals(world, start, end, cause):
    job = world.job(cron="* * * * *")
    with pytest.raises(Invalid, match=cause):
        backfill(world, job, start, end)
    assert history(job) == {}


def test_pruned_history_needs_force(world):
    job = world.job(cron="* * * * *")
    Job.objects.update(pruned_until=at(-120))
    with pytest.raises(Invalid, match="force"):
        backfill(world, job, -120, -60)
    assert backfill(world, job, -120, -60, force=True) == 2
