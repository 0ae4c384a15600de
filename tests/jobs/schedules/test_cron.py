"""Cron fire times, including those at clock changes."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from jobs.schedules import ScheduleError, build, clock_change_notes

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases/cron.jsonl").read_text().splitlines()]
NEW_YORK = "America/New_York"
at = datetime.fromisoformat


def times(cron, timezone, start, end):
    return list(build(cron=cron, timezone=timezone).between(at(start), at(end)))


@pytest.mark.parametrize("case", [case for case in CASES if "next" in case], ids=lambda case: case["id"])
def test_recorded_fire_times(case):
    schedule, instant = build(cron=case["cron"], timezone=case["timezone"]), at(case["after"])
    for expected in case["next"]:
        instant = schedule.next_after(instant)
        assert instant == at(expected), case["why"]
        assert instant.tzinfo is UTC


@pytest.mark.parametrize("case", [case for case in CASES if "error" in case], ids=lambda case: case["id"])
def test_recorded_refusals(case):
    with pytest.raises(ScheduleError) as refusal:
        build(cron=case["cron"], timezone=case["timezone"])
    assert refusal.value.field == ("timezone" if case["why"] == "unknown zone" else "cron")


def test_not_an_hour_late_on_the_day_the_clocks_change():
    assert times("4 16 * * *", NEW_YORK, "2027-03-13T05:00Z", "2027-03-16T04:00Z") == [
        at("2027-03-13T21:04Z"),
        at("2027-03-14T20:04Z"),
        at("2027-03-15T20:04Z"),
    ]


def test_one_run_for_a_skipped_time_and_one_for_a_repeated_time():
    assert times("30 2 * * *", NEW_YORK, "2027-03-14T05:00Z", "2027-03-15T04:00Z") == [
        at("2027-03-14T07:00Z")
    ]
    assert times("30 1 * * *", NEW_YORK, "2027-11-07T04:00Z", "2027-11-08T05:00Z") == [
        at("2027-11-07T05:30Z")
    ]


def test_fire_times_rise_through_a_repeated_hour():
    schedule, instant = build(cron="* * * * *", timezone=NEW_YORK), at("2027-11-07T04:30Z")
    for _ in range(180):
        previous, instant = instant, schedule.next_after(instant)
        assert (instant - previous).total_seconds() == 60


def test_an_offset_that_is_not_whole_minutes():
    assert times("0 0 * * *", "Africa/Monrovia", "1972-01-06T00:00Z", "1972-01-08T00:00Z") == [
        at("1972-01-06T00:44:30Z"),
        at("1972-01-07T00:44:30Z"),
        at("1972-01-08T00:00:00Z"),
    ]


def test_a_pattern_that_matches_only_inside_gaps_is_refused_in_that_zone_alone():
    with pytest.raises(ScheduleError, match="never fires in America/New_York"):
        build(cron="*/5 2 8-14 3 */7", timezone=NEW_YORK)
    berlin = build(cron="*/5 2 8-14 3 */7", timezone="Europe/Berlin")
    assert berlin.next_after(at("2027-01-01T00:00Z")) == at("2027-03-14T01:00Z")


def test_the_longest_wait_that_the_calendar_allows():
    leap_sundays = build(cron="* 0 29 2 */7", timezone=NEW_YORK)
    assert leap_sundays.next_after(at("2088-03-01T00:00Z")) == at("2128-02-29T05:00Z")


def test_31w_does_not_fire_in_short_months():
    found = times("0 0 31W * *", "UTC", "2027-01-01T00:00Z", "2027-05-01T00:00Z")
    assert found == [at("2027-01-29T00:00Z"), at("2027-03-31T00:00Z")]


def test_a_century_of_minutes_is_counted():
    start, end = at("2000-01-01T00:00Z"), at("2099-12-31T23:59Z")
    assert build(cron="* * * * *", timezone=NEW_YORK).summarize(start, end) == (start, end, 36525 * 1440)


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("30 2 * * *", "2027-03-14", ["02:30 on 2027-03-14 does not exist"]),
        ("0 2,3 * * *", "2027-03-14", ["fires once, at 03:00 (2027-03-14T07:00:00Z)"]),
        ("0 3 * * *", "2027-03-14", []),
        ("0 * * * *", "2027-03-14", []),
        ("30 1 * * *", "2027-11-07", ["only the first time (2027-11-07T05:30:00Z)"]),
        ("0 * * * *", "2027-11-07", ["first (2027-11-07T05:00:00Z)", "second (2027-11-07T06:00:00Z)"]),
        ("30 1 * * *", "2027-11-08", []),
    ],
)
def test_notes_on_clock_changes(cron, day, expected):
    listed = times(cron, NEW_YORK, f"{day}T00:00Z", f"{day}T23:59Z")
    notes = clock_change_notes(build(cron=cron, timezone=NEW_YORK), listed)
    assert listed
    for note, words in zip(notes, expected, strict=True):
        assert words in note


def test_an_interval_has_no_notes():
    assert clock_change_notes(build(every_seconds=60, timezone=NEW_YORK), [at("2027-11-07T05:30Z")]) == []
