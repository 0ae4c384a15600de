"""A step that is behind with one team's work does another team's in its next call."""

from uuid import uuid4

import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.db.models import Q

from jobs import operations
from jobs.models import CatchUpRange, Job
from jobs.scheduler import dependents, due
from runs import queue
from runs.loop.team_shares import first_of_each_team
from runs.models import Run, RunEnded
from runs.models.states import Stage
from tests.support.large_tables import IDLE, plans
from tests.support.stepping import TARGET, at

LIMIT = 4
SCHEDULED = Q(next_run_at__isnull=False)


@pytest.fixture(autouse=True)
def teams(db):
    return [Group.objects.create(name=name) for name in ("noisy", "idle", "quiet")]


def noisy_jobs(world, count=5 * LIMIT, **fields):
    return operations.put_many(
        world.caller, [{"name": "n", "team": "noisy", "target": TARGET, **fields}] * count
    )


def runs_of(job):
    return Run.objects.filter(job_id=job.pk)


@pytest.mark.parametrize("second", [10, 11], ids=["in the same instant", "between two bursts"])
def test_a_job_fires_during_another_teams_burst(world, second):
    noisy_jobs(world, run_at=at(10))
    quiet = world.job(team="quiet", run_at=at(second))
    noisy_jobs(world, run_at=at(10))
    noisy_jobs(world, run_at=at(12))
    early = world.job(team="quiet", run_at=at(14))

    assert due.fire_due(at(13), LIMIT) == LIMIT + 2
    assert runs_of(quiet).count() == 1
    world.go(13).schedule()
    assert (Run.objects.count(), runs_of(early).count()) == (15 * LIMIT + 1, 0)


def test_a_step_takes_few_jobs_with_missed_fire_times_and_then_each_teams_share(world, monkeypatch):
    monkeypatch.setattr(due, "_MISSED_PER_STEP", 2)
    noisy_jobs(world, every_seconds=60, starts_at=at(1), misfire="run_latest")
    quiet = world.job(team="quiet", run_at=at(3600))

    due.fire_due(at(3600), 2 * LIMIT)
    latest = Run.objects.filter(scheduled_for=at(3541))
    assert (latest.count(), runs_of(quiet).count()) == (3, 1)
    world.go(3600).schedule()
    assert latest.count() == 5 * LIMIT


def test_a_retry_wakes_among_another_teams_retries(world):
    noisy_jobs(world, run_at=at(1), backoff_seconds=1)
    quiet = world.job(team="quiet", run_at=at(1), backoff_seconds=10)
    world.finish(*world.go(1).schedule().claim(), outcome="failed")

    assert queue.wake_delayed(at(30), LIMIT) == LIMIT + 2
    assert runs_of(quiet).get().stage == Stage.READY


def test_a_dependent_fires_behind_another_teams_dependents(world):
    for upstream in noisy_jobs(world, run_at=at(1)):
        world.job(team="noisy", depends_on=[upstream])
    quiet = world.job(team="quiet", depends_on=[world.job(team="quiet", run_at=at(2)).pk])
    noise = world.go(1).schedule().claim()
    world.finish(*noise, *world.go(2).schedule().claim())

    assert dependents.fire_dependents(at(2), LIMIT) == LIMIT + 2
    assert runs_of(quiet).count() == 1


def test_ends_that_an_earlier_release_recorded_without_a_team_count_too(world):
    upstream = world.job(team="quiet", run_at=at(100))
    dependent = world.job(team="quiet", depends_on=[upstream.pk])
    end = {"job_id": upstream.pk, "status": "succeeded", "at": at(20)}
    RunEnded.objects.bulk_create(
        RunEnded(**end, idempotency_key=uuid4(), scheduled_for=at(n)) for n in range(9)
    )

    assert [dependents.fire_dependents(at(20), LIMIT) for _ in range(4)] == [4, 4, 1, 0]
    assert runs_of(dependent).count() == 9


def test_a_job_catches_up_beside_another_teams_missed_fire_times(world, monkeypatch):
    monkeypatch.setattr(due, "_RUNS_PER_STEP", 10)
    missing = {"every_seconds": 60, "misfire": "run_all"}
    noisy_jobs(world, starts_at=at(1), **missing)
    quiet = world.job(team="quiet", starts_at=at(2), **missing)
    due.fire_due(at(86_400))
    assert CatchUpRange.objects.latest("id").job_id == quiet.pk
    before = runs_of(quiet).count()

    due.fire_catch_up_ranges(at(86_400), LIMIT)
    assert runs_of(quiet).count() > before


def test_more_teams_than_the_limit_go_oldest_first(world):
    jobs = [world.job(team=Group.objects.create(name=f"t{n}").name, run_at=at(9 - n)) for n in range(5)]
    assert set(first_of_each_team(Job, SCHEDULED, "next_run_at", at(9), 3)) == set(jobs[2:])


def test_a_job_that_is_paused_after_it_was_chosen_does_not_fire(world):
    noisy_jobs(world, 1, run_at=at(10))
    quiet = world.job(team="quiet", run_at=at(10))
    chosen = first_of_each_team(Job, SCHEDULED, "next_run_at", at(10), LIMIT)
    operations.pause(world.caller, quiet.pk)

    assert due.fire_jobs(chosen, at(10), LIMIT) == 1
    assert not runs_of(quiet)


def test_a_step_that_keeps_up_does_not_look_at_teams(world, queries):
    noisy_jobs(world, LIMIT - 1, run_at=at(10))
    with queries() as seen:
        assert due.fire_due(at(10), LIMIT) == LIMIT - 1
    assert "auth_group" not in str(seen)


@pytest.mark.slow
@pytest.mark.postgres
def test_finding_the_shares_reads_neither_a_backlog_nor_idle_jobs(world):
    noisy_jobs(world, IDLE, run_at=at(10))
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")  # The planner knows of one team only.
    noisy_jobs(world, IDLE, team="idle", run_at=at(1000))
    quiet = world.job(team="quiet", run_at=at(11))

    with plans() as worst:
        due.fire_due(at(11), LIMIT)
    assert runs_of(quiet)
    assert {sql: rows for sql, rows in worst.items() if rows > 100} == {}


@pytest.mark.postgres
def test_no_plan_can_use_the_index_by_team_for_the_oldest_rows(world):
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off; DROP INDEX tickbook_job_due")
    assert "by_team" not in Job.objects.filter(next_run_at__lte=at(0)).order_by("next_run_at").explain()
