"""`jobs.schedule`, `move` and `cancel`."""

import pickle
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.db import transaction

import jobs
from jobs.models import Job
from runs.db import clock
from tests.sample_tasks import echo, noop, undeclared
from tests.support.executor_driver import python
from tests.support.racing import PATIENCE, blocked, uncommitted
from tests.support.stepping import at, history

MINUTE = timedelta(minutes=1)


@pytest.fixture
def world(world, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: world.now)
    return world


def test_a_reminder_is_scheduled_moved_and_fired(world):
    task = echo.using(queue_name="mail", priority=3)
    made = jobs.schedule("remind:7", task, args=[7], kwargs={"by": "mail"}, after=MINUTE, max_attempts=5)
    job = Job.objects.get(key="remind:7")
    assert made == jobs.Scheduled(job.pk, True, at(60))
    assert (job.target, job.queue, job.priority, job.max_attempts) == (
        python("echo", 7, by="mail"),
        "mail",
        3,
        5,
    )
    assert jobs.move("remind:7", at=at(90))
    assert world.go(89).schedule().work() == []
    assert world.go(90).schedule().work() == [90]
    assert not jobs.move("remind:7", after=MINUTE)
    assert not jobs.cancel("remind:7")
    assert jobs.schedule("remind:7", noop, after=MINUTE) == jobs.Scheduled(job.pk, False, at(150))


def test_what_looks_like_a_secret_is_text_in_a_tasks_arguments(world):
    jobs.schedule("remind:7", echo, args=["{{secret.A}}"], kwargs={"{{secret.": "{{secrets.A}"}, after=MINUTE)
    assert jobs.move("remind:7", at=at(90))
    assert Job.objects.get().target == python("echo", "{{secret.A}}", **{"{{secret.": "{{secrets.A}"})


def test_a_refusal_survives_pickling_as_parallel_test_runners_need(world):
    jobs.schedule("poll", noop, every=MINUTE)
    with pytest.raises(jobs.Refused) as refusal:
        jobs.move("poll", after=MINUTE)
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (type(copy), vars(copy), str(copy)) == (refusal.type, vars(refusal.value), str(refusal.value))


def test_a_cancelled_job_is_not_moved(world):
    jobs.schedule("remind:7", noop, after=MINUTE)
    assert jobs.cancel("remind:7")
    assert not jobs.move("remind:7", after=MINUTE)
    assert not jobs.move("remind:8", after=MINUTE)
    assert world.go(600).schedule().work() == []


def test_a_run_is_moved_until_it_begins(world):
    jobs.schedule("remind:7", noop, at=at(10))
    world.go(10).schedule()
    assert jobs.move("remind:7", at=at(20))
    world.go(20).schedule().claim()
    assert not jobs.move("remind:7", at=at(30))
    assert history(Job.objects.get()) == {10: "cancelled rescheduled", 20: "running"}


def test_recurring_jobs_can_be_scheduled_again_and_again_but_not_moved(world):
    for now in (0, 30):
        world.go(now)
        assert jobs.schedule("poll", noop, every=MINUTE, starts_at=at(45)).next_run_at == at(45)
        assert jobs.schedule("report", noop, cron="0 6 * * *", timezone="Europe/Paris").next_run_at == at(
            18_000
        )
    assert {job.version for job in Job.objects.all()} == {1}
    with pytest.raises(jobs.Refused, match="Only a one-time job"):
        jobs.move("poll", after=MINUTE)


def test_keys_belong_to_a_team(world):
    Group.objects.create(name="billing")
    jobs.schedule("remind:7", noop, after=MINUTE, team="billing")
    assert not jobs.cancel("remind:7")
    assert jobs.move("remind:7", after=MINUTE * 2, team="billing")
    assert jobs.cancel("remind:7", team="billing")


@pytest.mark.parametrize("team", ["nobody", "a\0", "\ud800", 7, None, Group(name="default")], ids=ascii)
def test_a_team_is_the_name_of_a_group(world, team):
    jobs.schedule("remind:7", noop, after=MINUTE)
    for call in (
        lambda: jobs.schedule("remind:7", noop, at=at(9), team=team),
        lambda: jobs.move("remind:7", at=at(9), team=team),
        lambda: jobs.cancel("remind:7", team=team),
    ):
        with pytest.raises(jobs.Refused) as refusal:
            call()
        assert list(refusal.value.errors) == ["team"]
    assert Job.objects.get().next_run_at == at(60)


def test_a_rollback_undoes_each(world):
    jobs.schedule("moved", noop, at=at(10))
    jobs.schedule("cancelled", noop, at=at(20))
    with transaction.atomic():
        jobs.schedule("new", noop, at=at(30))
        assert jobs.move("moved", at=at(40))
        assert jobs.cancel("cancelled")
        transaction.set_rollback(True)
    assert world.go(50).schedule().work() == [10, 20]


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({}, "detail"),
        ({"after": MINUTE, "cron": "@daily"}, "detail"),
        ({"at": at(9).replace(tzinfo=None)}, "at"),
        ({"at": at(-(10**8))}, "at"),
        ({"after": 60}, "after"),
        ({"after": timedelta.max}, "after"),
        ({"every": timedelta(seconds=1.5)}, "every"),
        ({"every": timedelta(0)}, "every"),
        ({"cron": "61 * * * *"}, "cron"),
        ({"cron": "@daily", "ends_at": at(9).replace(tzinfo=None)}, "ends_at"),
        ({"after": MINUTE, "key": "no spaces"}, "key"),
        ({"after": MINUTE, "key": 7}, "key"),
        ({"after": MINUTE, "team": "nobody"}, "team"),
        ({"after": MINUTE, "task": undeclared}, "task"),
        ({"after": MINUTE, "task": noop.using(run_after=at(5))}, "task"),
        ({"after": MINUTE, "args": [object()]}, "args"),
        ({"after": MINUTE, "args": "text"}, "args"),
        ({"after": MINUTE, "kwargs": {"a": "\0"}}, "kwargs"),
    ],
)
def test_a_refusal_names_the_argument_and_leaves_the_transaction_usable(world, given, field):
    with pytest.raises(jobs.Refused) as refusal:
        jobs.schedule(**{"key": "remind:7", "task": noop, **given})
    assert list(refusal.value.errors) == [field]
    assert not Job.objects.exists()


def test_a_limit_is_an_option(world):
    made = jobs.schedule("sync:7", noop, after=MINUTE, limit={"key": "customer:7", "max_running": 1})
    assert jobs.move("sync:7", after=2 * MINUTE)
    assert Job.objects.get(pk=made.id).limit == {
        "key": "customer:7",
        "max_running": 1,
        "max_per_second": None,
    }


def test_an_unknown_option_is_refused(world):
    with pytest.raises(TypeError, match="depends_on"):
        jobs.schedule("remind:7", noop, after=MINUTE, depends_on=[1])


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_the_loser_of_a_race_for_a_key_redefines_the_job_and_keeps_its_transaction(world):
    Group.objects.create(name="default")

    @transaction.atomic
    def lose():
        Group.objects.create(name="before")
        made = jobs.schedule("remind:7", noop, at=at(20))
        Group.objects.create(name="after")
        return made

    with uncommitted(lambda: jobs.schedule("remind:7", noop, at=at(10))) as first:
        second = blocked(lose)
    assert second.result(PATIENCE) == jobs.Scheduled(first.id, False, at(20))
    assert Group.objects.count() == 3


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_move_that_loses_to_a_worker_does_not_run_the_job_twice(world):
    jobs.schedule("remind:7", noop, at=at(10))
    world.go(10).schedule()
    with uncommitted(world.claim):
        move = blocked(lambda: jobs.move("remind:7", at=at(20)))
    assert move.result(PATIENCE) is False
    world.go(20).schedule()
    assert history(Job.objects.get()) == {10: "running"}
