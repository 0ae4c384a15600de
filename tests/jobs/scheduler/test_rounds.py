"""Which fire times of several schedules form one round."""

from datetime import UTC, datetime, timedelta

import pytest

from jobs.scheduler.upstream_matching.rounds import Rounds, cadence_of
from jobs.schedules import EARLIEST, LATEST, build


def rounds_of(*schedules):
    return Rounds(dict(enumerate(map(cadence_of, schedules))))


def partners(rounds, time):
    windows = rounds.windows(rounds.round_of(0, time))
    return [window.start for window in windows.values()]


@pytest.mark.parametrize(
    ("crons", "expected"),
    [
        (["0 1 * * *", "0 2 * * *"], ["Wed 01:00", "Wed 02:00"]),
        (["0 23 * * *", "0 1 * * *"], ["Wed 23:00", "Thu 01:00"]),
        (["0 0 * * *", "0 12 * * *"], ["Wed 00:00", "Wed 12:00"]),
        (["0 0 * * *", "0 8 * * *", "0 13 * * *"], ["Wed 00:00", "Wed 08:00", "Wed 13:00"]),
        (["0 1 * * 1-5", "0 2 * * *"], ["Wed 01:00", "Wed 02:00"]),
        (["30 2 * * *", "0 * * * *"], ["Wed 02:30", "Wed 02:00"]),
        (["45 2 * * *", "0 * * * *"], ["Wed 02:45", "Wed 03:00"]),
        (["0 1 * * 0", "0 2 * * *"], ["Sun 01:00", "Sun 02:00"]),
    ],
)
def test_a_round_has_the_nearest_fire_times(crons, expected):
    schedules = [build(cron=cron) for cron in crons]
    first = schedules[0].next_after(datetime(2027, 1, 5, 23, 59, tzinfo=UTC))
    assert [f"{time:%a %H:%M}" for time in partners(rounds_of(*schedules), first)] == expected


@pytest.mark.parametrize(
    ("one", "other", "most_hours_apart"),
    [
        (("0 0 * * *", "Europe/Berlin"), ("0 12 * * *", "Europe/Berlin"), 13),
        (("0 0 * * *", "Pacific/Auckland"), ("0 12 * * *", "Pacific/Auckland"), 13),
        (("0 2 * * *", "Europe/Berlin"), ("30 0 * * *", "UTC"), 1),
        (("30 1 * * *", "America/New_York"), ("30 2 * * *", "America/New_York"), 2),
    ],
)
def test_daily_jobs_stay_paired_one_to_one_through_clock_changes(one, other, most_hours_apart):
    schedules = [build(cron=cron, timezone=zone) for cron, zone in (one, other)]
    rounds = rounds_of(*schedules)
    for time in schedules[0].between(datetime(2027, 1, 1, tzinfo=UTC), datetime(2028, 1, 1, tzinfo=UTC)):
        own, partner = partners(rounds, time)
        assert own == time
        assert abs(partner - time) <= timedelta(hours=most_hours_apart)
        assert rounds.round_of(1, partner) == rounds.round_of(0, time)


def test_saturdays_run_does_not_stand_in_for_fridays():
    rounds = rounds_of(build(cron="0 2 * * *"), build(cron="0 1 * * 1-5"))
    assert rounds.round_of(0, datetime(2027, 1, 2, 2, tzinfo=UTC)) is None


@pytest.mark.parametrize("time", [EARLIEST, LATEST])
@pytest.mark.parametrize("other", [{"cron": "0 0 29 2 *"}, {"every_seconds": 30_000_000_000}])
def test_the_ends_of_time_have_a_round_or_none(time, other):
    rounds = rounds_of(build(cron="0 1 * * *"), build(**other))
    for upstream in (0, 1):
        round_at = rounds.round_of(upstream, time)
        assert round_at is None or rounds.windows(round_at)[upstream].holds(time)
