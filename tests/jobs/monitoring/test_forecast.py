from collections import Counter

import pytest

from jobs import operations
from jobs.monitoring import forecast
from runs.models import Run
from tests.support.stepping import TARGET, at, seconds

SCHEDULES = [
    {"cron": "0 * * * *"},
    {"cron": "0 * * * *", "jitter_seconds": 3000},
    {"cron": "30 6 * * *", "timezone": "Asia/Kolkata"},
    {"cron": "*/20 * * * *", "ends_at": at(7200)},
    {"every_seconds": 25, "ends_at": at(500)},
    {"every_seconds": 5000, "jitter_seconds": 600},
    {"run_at": at(4000)},
    {"run_at": at(90_000)},
]


def test_the_forecast_is_what_then_happens(world):
    world.go(30)
    for schedule in SCHEDULES:
        world.job(misfire_grace_seconds=10**6, **schedule)
    operations.pause(world.caller, world.job(60).pk)
    predicted = forecast.compute(None, world.now)
    world.go(86_399.999).schedule()
    happened = Counter(int(seconds(due_at) // 60) for due_at in Run.objects.values_list("due_at", flat=True))
    assert (predicted.start, predicted.estimated) == (at(0), False)
    assert {minute: count for minute, count in enumerate(predicted.per_minute) if count} == happened


def test_a_member_sees_only_their_teams_jobs(world):
    team_id = world.job(run_at=at(90)).team_id
    assert [sum(forecast.compute([pk], world.now).per_minute) for pk in (team_id, team_id + 1)] == [1, 0]


@pytest.mark.parametrize("limit", ["MAX_JOBS_READ", "MAX_SCHEDULES_EXPANDED"])
def test_beyond_its_limits_it_estimates_and_still_finds_the_busiest_minute(world, monkeypatch, limit):
    monkeypatch.setattr(forecast, limit, 200)
    crons = ["0 12 * * *"] * 600 + [f"{n % 60} {1 + n // 60} * * *" for n in range(400)]
    operations.put_many(world.caller, [{"name": "job", "cron": cron, "target": TARGET} for cron in crons])
    predicted = forecast.compute(None, world.now)
    assert predicted.estimated
    assert (predicted.per_minute[720], sum(predicted.per_minute)) == pytest.approx((600, 1000), rel=0.2)
