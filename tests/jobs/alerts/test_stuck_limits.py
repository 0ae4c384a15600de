"""A job alerts when it waits for a limit that starts nothing, and a missed run names the full slots."""

import pytest

from jobs import operations
from jobs.models import Alert
from runs.models import AlertSignal, Incident
from runs.queue import limit_alerts
from runs.queue.limit_alerts import StuckLimits
from runs.queue.operations import set_queue, set_quota
from tests.support.large_tables import plans
from tests.support.slots import add_runs, hang, start_runs, team_job

RULES = {"emails": ["oncall@example.com"]}
KEY = {"key": "db", "max_running": 1}


def events():
    return list(Alert.objects.order_by("id").values_list("event", flat=True))


def fill_key(world):
    return start_runs(world, team_job(world, limit=KEY))[0]


@pytest.mark.parametrize("name", ["The key “db”", "The team's quota", "The queue default"])
def test_three_runs_behind_a_stuck_limit_are_one_alert_and_a_success_another(world, name):
    limit = KEY if "key" in name else None
    (holder,) = start_runs(world, team_job(world, limit=limit))
    job = team_job(world, limit=limit, alerts=RULES, misfire_grace_seconds=60)
    if "quota" in name:
        set_quota(world.caller, job.team_id, {"max_running": 1})
    elif "queue" in name:
        set_queue(world.caller, "default", {"max_running": 1})
    first, *_ = add_runs(world, job, 3)
    hang(world, *(range(0, 61, 3) if "queue" in name else (1, 60)))
    assert events() == []
    hang(world, 62, 63, 64)
    (alert,) = Alert.objects.all()
    assert (alert.event, alert.run_id, Incident.objects.get().count) == ("missed", first, 3)
    assert alert.detail.startswith(
        f"Run {first} waits for a limit that has started nothing for 1 min 2 s. "
        f"{name} is at its limit of 1 running at once. It is held by run {holder}."
    )
    world.finish(holder)
    world.work()
    world.schedule()
    assert (events(), Incident.objects.count()) == (["missed", "recovered"], 0)


def test_fewer_runs_are_reported_after_an_hour(world):
    fill_key(world)
    add_runs(world, team_job(world, limit=KEY, alerts=RULES), 2)
    hang(world, 1, 3599)
    assert events() == []
    hang(world, 3600, 3601)
    assert (events(), Incident.objects.get().count) == (["missed"], 2)


@pytest.mark.parametrize("overlap", ["allow", "skip", "queue", "replace"])
def test_fire_times_count_under_every_overlap_policy(world, overlap):
    fill_key(world)
    team_job(world, every=100, limit=KEY, alerts=RULES, overlap=overlap, misfire_grace_seconds=150)
    hang(world, 100, 200, 299)
    assert events() == []
    hang(world, 300, 301)
    assert events() == ["missed"]


def test_a_limit_that_keeps_starting_runs_raises_no_alert(world):
    holder = fill_key(world)
    add_runs(world, team_job(world, limit=KEY, alerts=RULES, misfire_grace_seconds=60), 10)
    for second in range(50, 400, 50):
        hang(world, second)
        world.finish(holder)
        (holder,) = world.claim()
    assert events() == []


@pytest.mark.parametrize("paused", ["job", "queue"])
def test_a_pause_raises_no_alert(world, paused):
    fill_key(world)
    job = team_job(world, limit=KEY, alerts=RULES)
    add_runs(world, job, 3)
    if paused == "job":
        operations.pause(world.caller, job.pk)
    else:
        set_queue(world.caller, "default", {"paused": True})
    hang(world, 1, 4000, 4001)
    assert events() == []


def test_the_alert_names_no_run_of_another_team(world):
    start_runs(world, team_job(world, "payroll"))
    set_queue(world.caller, "default", {"max_running": 1})
    add_runs(world, team_job(world, alerts=RULES, misfire_grace_seconds=5), 3)
    hang(world, *range(9))
    assert "It is held by 1 run of another team." in Alert.objects.get().detail


def test_a_job_is_found_behind_any_number_of_held_runs(world, monkeypatch):
    monkeypatch.setattr(limit_alerts, "PAGE_SIZE", 4)
    monkeypatch.setattr(limit_alerts, "MAX_RUNS_PER_JOB", 5)
    fill_key(world)
    jobs = [team_job(world, limit=KEY) for _ in range(3)]
    for job, count in zip(jobs, (20, 3, 3), strict=True):
        add_runs(world, job, count)
    step, now = StuckLimits(), world.go(1000).now
    assert [step.report_stuck_limits(now) for _ in range(6)] == [5, 6, 0, 0, 0, 0]
    assert sorted(AlertSignal.objects.values_list("job_id", flat=True)) == [job.pk for job in jobs]


@pytest.mark.postgres
def test_the_step_reads_a_page_of_the_held_runs(unused_tables, world, monkeypatch):
    monkeypatch.setattr(limit_alerts, "PAGE_SIZE", 10)
    monkeypatch.setattr(limit_alerts, "MAX_RUNS_PER_JOB", 10)
    fill_key(world)
    add_runs(world, team_job(world, limit=KEY), 100)
    with plans() as worst:
        assert StuckLimits().report_stuck_limits(world.go(1000).now) == 10
    assert max(worst.values()) <= 20, worst


def test_a_fleet_with_no_limits_pays_one_query(world, queries):
    start_runs(world, team_job(world))
    with queries() as seen:
        assert StuckLimits().report_stuck_limits(world.go(1000).now) == 0
    assert len(seen) == 1
