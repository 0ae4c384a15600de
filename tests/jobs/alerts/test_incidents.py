"""Which alerts are raised, and when."""

import pytest

from jobs import operations
from jobs.alerts import operations as alerting
from jobs.models import Alert, Job
from jobs.scheduler import steps
from runs import leases
from runs.errors import Invalid
from runs.loop.presence import Presence
from runs.models import AlertSignal, Incident, Run
from runs.models.states import ProcessRole
from runs.queue import operations as run_operations
from tests.support.stepping import at, seconds

EMAIL_RULES = {"emails": ["oncall@example.com"]}


def alerts_raised():
    return [(alert.event, seconds(alert.scheduled_for)) for alert in Alert.objects.order_by("id")]


def step(world, second, outcome):
    world.go(second).schedule().work(outcome)
    world.schedule()


def test_a_job_that_keeps_failing_alerts_once_and_again_when_it_recovers(world):
    world.job(10, max_attempts=1, alerts=EMAIL_RULES)
    for second, outcome in [(10, "succeeded"), (20, "failed"), (30, "timed_out"), (40, "failed")]:
        step(world, second, outcome)
    assert alerts_raised() == [("failed", 20)]
    assert Incident.objects.get().count == 3
    for second, outcome in [(50, "succeeded"), (60, "succeeded"), (70, "failed")]:
        step(world, second, outcome)
    assert alerts_raised() == [("failed", 20), ("recovered", 50), ("failed", 70)]
    assert Alert.objects.get(event="recovered").detail == "A run succeeded, after 3 failed runs in 30 s."


def test_a_failure_that_will_be_retried_is_no_alert(world):
    world.job(run_at=at(1), max_attempts=2, alerts=EMAIL_RULES)
    step(world, 1, "failed")
    assert alerts_raised() == []
    error = """Traceback (most recent call last):\n  File "shop.py", line 1\n    x\nKeyError: 'sku'"""
    world.finish(*world.go(20).claim(), outcome="failed", error=error)
    world.schedule()
    assert list(Alert.objects.values_list("detail", "run_id")) == [("KeyError: 'sku'", Run.objects.get().pk)]


def test_a_recovery_is_not_lost_while_no_scheduler_has_seen_the_failure(world):
    world.job(run_at=at(1), max_attempts=1, alerts=EMAIL_RULES)
    world.go(1).schedule().work("failed")
    run_operations.retry(world.caller, Run.objects.get().pk)
    world.work()
    world.schedule()
    assert (alerts_raised(), Incident.objects.count()) == ([("failed", 1), ("recovered", 1)], 0)


def test_a_healthy_jobs_successes_write_no_signal(world):
    world.job(10, alerts=EMAIL_RULES)
    world.go(10).schedule().work()
    assert not AlertSignal.objects.exists()


@pytest.mark.parametrize("misfire", ["run_all", "run_latest", "skip"])
def test_fire_times_that_no_scheduler_fired_are_one_alert(world, misfire):
    world.job(100, misfire=misfire, alerts=EMAIL_RULES)
    world.go(100_070).schedule()
    assert alerts_raised() == [("missed", 100)]
    assert Incident.objects.get().count == 1000
    assert "No scheduler fired it in time." in Alert.objects.get().detail


@pytest.mark.parametrize("misfire", ["run_all", "skip"])
def test_a_run_that_no_worker_takes_is_overdue_after_its_grace(world, misfire):
    world.job(run_at=at(10), queue="gpu", misfire=misfire, alerts=EMAIL_RULES)
    world.go(10).schedule().go(70).schedule()
    assert alerts_raised() == []
    Presence(ProcessRole.WORKER, ["default"]).heartbeat(at(71))
    world.go(71).schedule()
    assert alerts_raised() == [("missed", 10)]
    assert Alert.objects.get().detail.endswith("No live worker serves the queue gpu.")


@pytest.mark.parametrize("kind", ["manual", "dependent", "retry"])
def test_any_other_run_of_a_job_can_be_overdue_and_keeps_its_place(world, kind):
    first = world.job(run_at=at(1), alerts=EMAIL_RULES, misfire="skip", backoff_seconds=0)
    if kind == "dependent":
        world.job(depends_on=[first.pk], alerts=EMAIL_RULES, misfire="skip")
    world.finish(*world.go(1).schedule().claim(), outcome="failed" if kind == "retry" else "succeeded")
    if kind == "manual":
        operations.run_now(world.caller, first.pk)
    world.schedule().go(62).schedule()
    assert alerts_raised() == [("missed", 1)]
    assert Run.objects.get(status="waiting").lane == 0
    step(world, 500, "succeeded")
    assert alerts_raised() == [("missed", 1), ("recovered", 1)]


@pytest.mark.slow
def test_what_a_pause_a_limit_or_overlap_holds_back_is_not_overdue(world):
    run_operations.set_queue(world.caller, "held", {"paused": True})
    run_operations.set_queue(world.caller, "narrow", {"max_running": 1})
    for queue, overlap in (("held", "allow"), ("held", "skip"), ("narrow", "allow")):
        world.job(10, queue=queue, overlap=overlap, alerts=EMAIL_RULES)
    operations.pause(world.caller, world.job(10, alerts=EMAIL_RULES).pk)
    world.job(60, overlap="queue", alerts=EMAIL_RULES)
    for second in range(10, 200, 2):
        if second % 50 == 0:  # A limit that starts nothing for a grace period is stuck, and does alert.
            world.finish(Run.objects.get(queue="narrow", status="running").pk)
        world.go(second).schedule().claim()
        world.renew()
    assert alerts_raised() == []


def test_a_run_at_that_was_past_when_it_was_given_is_no_alert(world):
    world.go(1000).job(run_at=at(1), alerts=EMAIL_RULES)
    step(world, 1000, "succeeded")
    assert alerts_raised() == []


def test_a_run_at_of_just_now_is_missed_if_no_scheduler_comes(world):
    world.go(1000).job(run_at=at(999), misfire="skip", alerts=EMAIL_RULES)
    world.go(2000).schedule()
    assert alerts_raised() == [("missed", 999)]


def test_a_retry_that_the_last_worker_hands_back_can_be_overdue(world):
    world.job(run_at=at(1), backoff_seconds=0, alerts=EMAIL_RULES)
    world.finish(*world.go(1).schedule().claim(), outcome="failed")
    (run_id,) = world.claim()
    leases.release([world.leases[run_id]], world.now)
    world.go(62).schedule()
    assert alerts_raised() == [("missed", 1)]


@pytest.mark.parametrize("every", [10, 60])
def test_runs_that_replace_each_other_with_no_worker_are_overdue(world, every):
    world.job(every, overlap="replace", alerts=EMAIL_RULES)
    for second in range(every, 61, every):
        world.go(second).schedule()
    assert alerts_raised() == []
    for second in range(60 + every, 181, every):
        world.go(second).schedule()
    assert [event for event, _ in alerts_raised()] == ["missed"]
    world.work()
    world.schedule()
    assert [event for event, _ in alerts_raised()] == ["missed", "recovered"]


def test_replaced_runs_are_not_overdue_while_some_begin_or_their_queue_is_paused(world):
    run_operations.set_queue(world.caller, "held", {"paused": True})
    for queue in ("default", "held"):
        world.job(10, overlap="replace", queue=queue, alerts=EMAIL_RULES)
    for second in range(10, 200, 10):
        world.go(second).schedule()
        if second % 50 == 0:
            world.work()
    run_operations.set_queue(world.caller, "held", {"paused": False})
    world.go(200).schedule()
    assert alerts_raised() == []


def test_a_missed_incident_closes_only_when_the_job_has_caught_up(world):
    world.job(100, alerts=EMAIL_RULES)
    world.go(370).schedule()
    for expected in ([], [], [("recovered", 300)]):
        world.finish(*world.claim(free=1))
        world.schedule()
        assert alerts_raised() == [("missed", 100), *expected]


def test_a_schedule_that_cannot_be_computed_is_an_alert(world):
    job = world.job(cron="* * * * *", alerts=EMAIL_RULES)
    Job.objects.update(timezone="Mars/Olympus")
    world.go(60).schedule()
    assert (Alert.objects.get().job_id, "cannot be computed" in Alert.objects.get().detail) == (job.pk, True)


def test_a_job_has_its_teams_alerts_unless_it_has_its_own(world):
    alerting.set_default(world.caller, None, {"emails": ["team@example.com"], "on": ["failed"]})
    rules = (
        None,
        {"webhooks": ["https://example.com/a"], **EMAIL_RULES},
        {},
        {"on": ["missed"], **EMAIL_RULES},
    )
    jobs = [world.job(10, max_attempts=1, alerts=each).pk for each in rules]
    step(world, 10, "failed")
    step(world, 20, "succeeded")
    assert sorted(Alert.objects.values_list("job_id", "event", "address")) == [
        (jobs[0], "failed", "team@example.com"),
        (jobs[1], "failed", "https://example.com/a"),
        (jobs[1], "failed", "oncall@example.com"),
        (jobs[1], "recovered", "https://example.com/a"),
        (jobs[1], "recovered", "oncall@example.com"),
    ]


@pytest.mark.parametrize("close", [alerting.dismiss, operations.cancel, operations.delete])
def test_an_incident_can_be_closed_without_an_alert(world, close):
    job = world.job(10, max_attempts=1, alerts=EMAIL_RULES)
    step(world, 10, "failed")
    close(world.caller, job.pk)
    step(world, 20, "succeeded")
    assert (alerts_raised(), Incident.objects.count()) == ([("failed", 10)], 0)


def test_the_signals_of_a_deleted_job_are_dropped(world):
    job = world.job(10, max_attempts=1, alerts=EMAIL_RULES)
    world.go(10).schedule().work("failed")
    operations.delete(world.caller, job.pk)
    assert (steps.update_incidents(world.now), alerts_raised(), AlertSignal.objects.count()) == (1, [], 0)


@pytest.mark.parametrize(
    ("alerts", "field"),
    [
        ({"on": ["broke"]}, "alerts.on.0"),
        ({"emails": ["a@example.com\nBcc: b@example.com"]}, "alerts.emails.0"),
        ({"emails": "a@example.com"}, "alerts.emails"),
        ({"webhooks": ["ftp://example.com"]}, "alerts.webhooks.0"),
        ({"webhooks": [7]}, "alerts.webhooks.0"),
        ({"slack": []}, "alerts.slack"),
    ],
)
def test_invalid_rules_are_refused_by_field(world, alerts, field):
    with pytest.raises(Invalid) as refusal:
        world.job(10, alerts=alerts)
    assert [path for path, _ in refusal.value.flat()] == [field]
