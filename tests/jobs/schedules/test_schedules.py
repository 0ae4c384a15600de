"""Intervals, one-time schedules, bounds and jitter."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from jobs.schedules import EARLIEST, LATEST, ScheduleError, ScheduleSpec, build, jitter_offset, zone

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)
MICROSECOND, SECOND, HOUR = timedelta(microseconds=1), timedelta(seconds=1), timedelta(hours=1)
YEAR_1, YEAR_9999 = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
HOURLY = [{"cron": "0 * * * *"}, {"every_seconds": 3600, "origin": NOON - 9 * HOUR}]


def test_an_interval_begins_at_its_origin_and_stays_on_its_grid():
    origin = NOON + 250 * MICROSECOND
    schedule = build(every_seconds=7, origin=origin)
    assert schedule.next_after(EARLIEST) == origin
    assert schedule.next_after(origin - MICROSECOND) == origin
    assert schedule.next_after(origin) == origin + 7 * SECOND
    assert schedule.next_after(origin + 20 * SECOND) == origin + 21 * SECOND
    assert schedule.summarize(origin + MICROSECOND, origin + 27 * SECOND) == (
        origin + 7 * SECOND,
        origin + 21 * SECOND,
        3,
    )
    assert schedule.summarize(origin + MICROSECOND, origin + 6 * SECOND) is None


def test_an_interval_without_an_origin_begins_at_starts_at():
    assert build(every_seconds=7, starts_at=NOON + SECOND).next_after(EARLIEST) == NOON + SECOND


def test_a_thousand_years_of_seconds_are_counted_and_listed_lazily():
    schedule = build(every_seconds=1, origin=EARLIEST)
    assert schedule.summarize(YEAR_1, YEAR_9999) == (EARLIEST, LATEST, (LATEST - EARLIEST) // SECOND + 1)
    assert list(islice(schedule.between(YEAR_1, YEAR_9999), 2)) == [EARLIEST, EARLIEST + SECOND]


def test_the_last_fire_time_is_found_however_far_back():
    leap_days = build(cron="0 12 29 2 *")
    assert leap_days.last_between(EARLIEST, NOON) == datetime(2024, 2, 29, 12, tzinfo=UTC)
    assert leap_days.last_between(NOON - 999 * HOUR, NOON) is None
    assert build(run_at=EARLIEST).last_between(EARLIEST, LATEST) == EARLIEST


def test_a_one_time_schedule_fires_once():
    schedule = build(run_at=NOON.astimezone(zone("Asia/Tokyo")))
    assert schedule.next_after(NOON - MICROSECOND).tzinfo is UTC
    assert schedule.next_after(NOON) is None
    assert list(schedule.between(NOON, NOON)) == [NOON]
    assert schedule.summarize(YEAR_1, YEAR_9999) == (NOON, NOON, 1)
    assert build(run_at=NOON, starts_at=NOON + MICROSECOND).next_after(YEAR_1) is None
    assert build(run_at=NOON, ends_at=NOON - MICROSECOND).next_after(YEAR_1) is None


@pytest.mark.parametrize("kind", HOURLY)
def test_bounds_are_inclusive(kind):
    schedule = build(**kind, starts_at=NOON, ends_at=NOON + 2 * HOUR)
    assert list(schedule.between(YEAR_1, YEAR_9999)) == [NOON, NOON + HOUR, NOON + 2 * HOUR]
    assert schedule.summarize(YEAR_1, YEAR_9999) == (NOON, NOON + 2 * HOUR, 3)
    assert schedule.next_after(NOON + 2 * HOUR) is None
    assert schedule.summarize(NOON + HOUR, NOON) is None
    narrower = build(**kind, starts_at=NOON + MICROSECOND, ends_at=NOON + 2 * HOUR - MICROSECOND)
    assert list(narrower.between(YEAR_1, YEAR_9999)) == [NOON + HOUR]


@pytest.mark.parametrize("timezone", ["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago", "America/New_York"])
def test_cron_at_the_ends_of_time(timezone):
    schedule = build(cron="* * * * *", timezone=timezone)
    assert schedule.next_after(YEAR_1) == EARLIEST
    assert schedule.next_after(LATEST - 60 * SECOND) == LATEST - 59 * SECOND
    assert schedule.next_after(LATEST - 59 * SECOND) is None
    assert schedule.next_after(YEAR_9999) is None
    assert schedule.summarize(LATEST - HOUR, YEAR_9999).count == 60
    assert schedule.summarize(YEAR_9999, YEAR_9999) is None
    assert build(cron="0 0 29 2 *", timezone=timezone).next_after(LATEST - HOUR) is None


def test_the_longest_interval_at_the_end_of_time():
    schedule = build(every_seconds=(LATEST - EARLIEST) // SECOND, origin=LATEST - SECOND)
    assert list(schedule.between(YEAR_1, YEAR_9999)) == [LATEST - SECOND]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "cron"),
        ({"cron": "@daily", "every_seconds": 5}, "cron"),
        ({"every_seconds": 5, "run_at": NOON}, "every_seconds"),
        *(({"every_seconds": bad}, "every_seconds") for bad in (0, -1, 1.5, True, 10**30)),
        ({"every_seconds": 5, "timezone": "Nowhere"}, "timezone"),
        ({"run_at": EARLIEST - MICROSECOND}, "run_at"),
        ({"run_at": LATEST + MICROSECOND}, "run_at"),
        ({"run_at": NOON.replace(tzinfo=None)}, "run_at"),
        ({"cron": "@daily", "starts_at": YEAR_1}, "starts_at"),
        ({"cron": "@daily", "ends_at": YEAR_9999}, "ends_at"),
        ({"cron": "@daily", "starts_at": NOON, "ends_at": NOON - MICROSECOND}, "ends_at"),
    ],
)
def test_refusals_name_the_field(fields, field):
    with pytest.raises(ScheduleError) as refusal:
        build(**fields)
    assert refusal.value.field == field


def test_descriptions():
    described = [build(every_seconds=seconds).describe() for seconds in (1, 90, 3600, 172800)]
    assert described == ["Every second", "Every 90 seconds", "Every hour", "Every 2 days"]
    assert build(run_at=NOON).describe() == "Once, at 2027-01-01 12:00:00 UTC"


def test_jitter_is_spread_evenly_over_its_window():
    offsets = [jitter_offset(2**63 - 1 - seed, 10) for seed in range(10000)]
    by_second = Counter(offset // SECOND for offset in offsets)
    assert sorted(by_second) == list(range(10))
    assert all(950 < count < 1050 for count in by_second.values())
    assert all(offset.microseconds % 1000 == 0 for offset in offsets)


def test_jitter_is_stable_and_can_be_off():
    assert jitter_offset(1, 60) == timedelta(milliseconds=37082)
    assert jitter_offset(1, 0) == timedelta(0)


def test_a_stored_spec_is_read_back_whole():
    stored = (
        '{"cron": "", "every_seconds": 60, "run_at": null, "timezone": "UTC", '
        '"origin": "2027-01-01T12:00:00+00:00", "starts_at": null, "ends_at": "2027-01-01T13:00:00+00:00"}'
    )
    spec = ScheduleSpec.from_json(stored)
    assert spec == ScheduleSpec(every_seconds=60, origin=NOON, ends_at=NOON + HOUR)
    assert ScheduleSpec.from_json(spec.to_json()) == spec
