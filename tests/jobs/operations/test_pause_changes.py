"""A second pause, and a backfill of a pause in which the schedule changed."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import operations
from jobs.models import Job
from runs.access.callers import Caller
from runs.errors import Conflict
from tests.support.stepping import at


def pause_of(job):
    return Job.objects.values_list("pause_reason", "paused_until").get(pk=job.pk)


@pytest.mark.parametrize(
    ("first_end", "actor", "second_end"),
    [(None, "ana", at(50)), (at(90), "ana", at(50)), (None, "bo", at(90))],
)
def test_a_shorter_pause_is_refused_unless_it_asks_to_replace_the_first(world, first_end, actor, second_end):
    job = world.job(10)
    operations.pause(Caller("ana", at(1)), job.pk, reason="Broken", until=first_end)
    with pytest.raises(Conflict, match=r"already paused by ana.*Broken"):
        operations.pause(Caller(actor, at(2)), job.pk, reason="Deploy", until=second_end)
    assert pause_of(job) == ("Broken", first_end)
    operations.pause(Caller(actor, at(2)), job.pk, reason="Deploy", until=second_end, replace=True)
    assert pause_of(job) == ("Deploy", second_end)
    assert operations.paused_by(Job.objects.get()) == actor


@pytest.mark.parametrize("end", [at(50), at(90), None])
def test_anyone_may_extend_or_reword_a_pause(world, end):
    job = world.job(10)
    operations.pause(world.caller, job.pk, until=at(50))
    operations.pause(Caller("bo", at(2)), job.pk, reason="Longer", until=end)
    assert pause_of(job) == ("Longer", end)


def test_anyone_may_repeat_a_pause(world):
    job = world.job(10)
    operations.pause(Caller("ana", at(1)), job.pk, reason="Deploy", until=at(50))
    operations.pause(Caller("bo", at(2)), job.pk, reason="Deploy", until=at(50))
    operations.pause(Caller("bo", at(2)), job.pk)
    assert (pause_of(job), operations.paused_by(Job.objects.get())) == (("Deploy", at(50)), "ana")


def test_replacing_with_nothing_removes_the_end(world):
    job = world.job(10)
    world.go(10).schedule()
    operations.pause(Caller("ana", at(11)), job.pk, until=at(50))
    operations.pause(Caller("bo", at(12)), job.pk, replace=True, cancel_waiting=True)
    assert world.go(99).schedule().work() == []
    assert (pause_of(job), operations.paused_by(Job.objects.get())) == (("", None), "bo")


@pytest.mark.parametrize(
    ("edits", "owed"),
    [
        ({99: {"every_seconds": 2}}, [20, 40, 60, 80, 100]),
        ({50: {"every_seconds": 15}}, [20, 40, 60, 75, 90]),
        ({40: {"every_seconds": 2}, 44: {"cron": "* * * * *"}}, [20, 40, 42, 44, 60]),
        ({50: {"name": "Other"}}, [20, 40, 60, 80, 100]),
        ({30: {"run_at": at(35)}, 70: {"every_seconds": 30}}, [20, 90]),
        ({30: {"run_at": at(35)}}, [20, 35]),
        ({50: {"ends_at": at(30)}}, [20, 40]),
    ],
)
def test_a_pause_is_backfilled_by_the_schedule_that_was_in_force(world, edits, owed):
    job = world.job(20)
    operations.pause(world.go(5).caller, job.pk)
    for time, changes in edits.items():
        operations.edit(world.go(time).caller, job.pk, changes)
    assert operations.count_pause_backfill(Job.objects.get(), at(100)) == len(owed)
    operations.resume(world.go(100).caller, job.pk, backfill=True)
    assert world.schedule().work() == owed


@pytest.mark.parametrize(("misfire", "count"), [("run_all", 0), ("skip", 4)])
def test_counting_a_backfill_only_reads(world, misfire, count):
    job = world.job(10, misfire=misfire, misfire_grace_seconds=1)
    world.go(45)  # No scheduler runs meanwhile.
    with CaptureQueriesContext(connection) as queries:
        assert operations.backfill(world.caller, job.pk, at(1), at(45), dry_run=True) == count
    statements = [query["sql"] for query in queries]
    assert not [
        sql for sql in statements if sql.startswith(("INSERT", "UPDATE", "DELETE")) or "FOR NO" in sql
    ]
    assert operations.backfill(world.caller, job.pk, at(1), at(45)) == count
