"""What an edit does to a job's schedule and to its runs."""

import pytest
from django.contrib.auth.models import Permission

from jobs import operations
from jobs.models import Job
from runs.access.callers import Caller
from runs.errors import Conflict, Forbidden, Invalid
from runs.models import Run
from runs.queue import operations as run_operations
from tests.support.stepping import TARGET, at, history, seconds

NEW_TARGET = {"type": "http", "url": "https://example.com/new"}


def remind(world, second, **fields):
    return operations.put(world.caller, "reminder", {"run_at": at(second), "target": TARGET, **fields})[0]


@pytest.mark.parametrize(
    "change", [{"every_seconds": 100}, {"cron": "0 * * * *"}, {"name": "x"}, {"ends_at": at(1)}]
)
def test_an_edit_drops_no_fire_time_that_was_due(world, change):
    job = world.job(every=10)
    operations.edit(world.go(25).caller, job.pk, change)
    assert world.schedule().work() == [10, 20]


def test_a_new_schedule_begins_now(world):
    job = world.job(every=100)
    job = operations.edit(world.go(25).caller, job.pk, {"every_seconds": 10})
    assert (seconds(job.next_run_at), job.version) == (30, 2)
    assert job.events.latest("id").changes == {"every_seconds": {"before": 100, "after": 10}}


def test_runs_never_attempted_take_the_new_target_and_retries_keep_theirs(world):
    job = world.job(every=10)
    world.finish(*world.go(20).schedule().claim(free=1), outcome="failed")
    operations.edit(world.caller, job.pk, {"target": NEW_TARGET, "queue": "new"})
    runs = Run.objects.order_by("scheduled_for")
    assert [(run.target["url"], run.queue) for run in runs] == [
        (TARGET["url"], "default"),
        (NEW_TARGET["url"], "new"),
    ]


def test_a_body_that_differs_only_as_json_is_an_edit(world):
    job = world.job(every=10, target={**TARGET, "body": {"on": 1}})
    job = operations.edit(world.caller, job.pk, {"target": {**TARGET, "body": {"on": True}}})
    assert job.target["body"]["on"] is True


def test_an_edit_keeps_a_pause(world):
    job = world.job(every=10)
    operations.pause(world.caller, job.pk, reason="Maintenance")
    job = operations.edit(world.caller, job.pk, {"every_seconds": 5})
    assert (job.status, job.pause_reason, job.next_run_at) == ("paused", "Maintenance", None)


def test_a_stale_version_is_refused(world):
    job = world.job(every=10)
    operations.edit(world.caller, job.pk, {"name": "theirs", "version": 1})
    with pytest.raises(Conflict):
        operations.edit(world.caller, job.pk, {"name": "mine", "version": 1})
    assert Job.objects.get().name == "theirs"


def test_a_completed_job_goes_on_when_its_end_is_moved(world):
    job = world.job(every=10, ends_at=at(10))
    operations.edit(world.go(25).schedule().caller, job.pk, {"ends_at": at(30)})
    assert world.go(50).schedule().work() == [10, 30]


def test_a_reminder_that_is_moved_runs_once_at_the_last_time_given(world):
    for second in (100, 900, 300, 700, 500):
        job = remind(world, second)
    assert world.go(499).schedule().work() == []
    assert world.go(1000).schedule().work() == [500]
    assert job.version == 5


def test_moving_run_at_cancels_a_run_that_has_not_begun_and_it_can_be_put_back(world):
    job = remind(world, 10)
    remind(world.go(10).schedule(), 50)
    assert history(job) == {10: "cancelled rescheduled"}
    remind(world, 10)
    assert world.go(60).schedule().work() == [10]


def test_moving_run_at_leaves_a_run_that_has_begun(world):
    job = remind(world, 10)
    running = world.go(10).schedule().claim()
    remind(world, 20)
    world.finish(*running, outcome="failed")
    world.go(60).schedule().work()
    assert history(job) == {10: "succeeded", 20: "succeeded"}


def test_a_run_at_that_has_run_never_fires_again(world):
    job = remind(world, 10)
    world.go(10).schedule().work()
    assert remind(world, 10).version == 1
    remind(world, 10, name="renamed"), remind(world, 99), remind(world, 10)
    operations.cancel(world.caller, job.pk)
    assert remind(world, 10).status == "completed"
    assert world.go(200).schedule().work() == []


@pytest.mark.parametrize("cancelled", ["ahead", "due", "fired"])
def test_a_reminder_cancelled_before_it_began_can_be_put_back(world, cancelled):
    job = remind(world, 10)
    world.go(5 if cancelled == "ahead" else 10)
    if cancelled == "fired":
        world.schedule()
    assert [operations.cancel_by_key(world.caller, "reminder") for _ in range(2)] == [True, False]
    assert world.go(20).schedule().work() == []
    remind(world, 10)
    world.schedule().work()
    assert history(job) == {10: "succeeded"}


def test_a_cancelled_recurring_job_is_reactivated_from_now(world):
    definition = {"cron": "* * * * *", "target": TARGET}
    job, _ = operations.put(world.caller, "k", definition)
    operations.cancel(world.caller, job.pk)
    job, created = operations.put(world.go(200).caller, "k", definition)
    assert (created, job.status, seconds(job.next_run_at)) == (False, "active", 240)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"run_at": at(-31 * 86400)}, "run_at"),
        ({"run_at": at(10), "ends_at": at(5)}, "run_at"),
        ({"cron": "0 0 1 6 *", "ends_at": at(86400)}, "ends_at"),
        ({"every_seconds": 1, "starts_at": at(10), "ends_at": at(5)}, "ends_at"),
        ({"run_at": "2027-03-14T02:30", "timezone": "America/New_York"}, "run_at"),
    ],
)
def test_what_could_not_fire_as_meant_is_refused(world, fields, field):
    with pytest.raises(Invalid) as refusal:
        world.job(**fields)
    assert (list(refusal.value.errors), Job.objects.count()) == ([field], 0)


def test_moving_a_command_to_other_workers_needs_the_right_to_run_commands(world, django_user_model):
    job = world.job(every=10, target={"type": "command", "command": "true"})
    operator = django_user_model.objects.create(username="operator")
    operator.groups.add(job.team)
    operator.user_permissions.add(Permission.objects.get(codename="change_job"))
    caller = Caller("operator", world.now, operator)
    assert operations.edit(caller, job.pk, {"every_seconds": 20}).every_seconds == 20
    with pytest.raises(Forbidden, match="queue: You need"):
        operations.edit(caller, job.pk, {"queue": "production"})


def test_a_deleted_jobs_run_cannot_be_retried(world):
    job = world.job(run_at=at(0), max_attempts=1)
    world.schedule().work("failed")
    operations.delete(world.caller, job.pk)
    with pytest.raises(Conflict, match="deleted"):
        run_operations.retry(world.caller, Run.objects.get().pk)
    assert history(job) == {0: "failed"}
