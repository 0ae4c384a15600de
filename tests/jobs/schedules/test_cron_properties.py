"""Seeded comparisons with the brute-force oracle."""

import random
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise

import pytest

from jobs.schedules import ScheduleError, build, zone, zone_names
from tests.jobs.schedules.cron_oracle import DAY, MINUTE, random_expression

ODD_YEARS = [
    ("Pacific/Apia", 2011),  # A whole day is skipped.
    ("Pacific/Kwajalein", 1993),
    ("Asia/Kathmandu", 1985),  # A gap of 15 minutes.
    ("America/St_Johns", 2006),  # Changes at 00:01, so the repeat spans midnight.
    ("America/Boa_Vista", 2000),  # Two changes a week apart.
    ("Africa/Casablanca", 2024),
    ("Antarctica/Troll", 2027),
    ("Australia/Lord_Howe", 2027),
    ("America/Santiago", 2027),
    ("Pacific/Chatham", 2999),
]


def days_of_change(name, year):
    noons = [datetime(year, 1, 1, 12, tzinfo=UTC) + n * DAY for n in range(366)]
    offsets = [(noon, noon.astimezone(zone(name)).utcoffset()) for noon in noons]
    return [noon for (noon, before), (_, after) in pairwise(offsets) if before != after]


def assert_agrees(rng, schedule, expected, start, end, context):
    assert list(schedule.between(start, end)) == expected, context
    marks = [start, end, *rng.sample(expected, min(4, len(expected)))]
    marks += [start + (end - start) * rng.random() for _ in range(4)]
    for _ in range(8):
        nudge = rng.choice([0, 0, 1, -1]) * timedelta(microseconds=1)
        low, high = sorted(min(end, max(start, mark + nudge)) for mark in rng.choices(marks, k=2))
        inside = [instant for instant in expected if low <= instant <= high]
        summary = (inside[0], inside[-1], len(inside)) if inside else None
        assert schedule.summarize(low, high) == summary, (context, low, high)
        if following := next((instant for instant in expected if instant > low), None):
            assert schedule.next_after(low) == following, (context, low)


def compare_around_a_change(rng, name, noon):
    instants = [noon + n * MINUTE for n in range(-600, 2040)]
    clock = [(instant, instant.astimezone(zone(name)).replace(tzinfo=None, fold=0)) for instant in instants]
    change, wall = next(now for before, now in pairwise(clock) if now[1] - before[1] != MINUTE)
    for _ in range(8):
        near = wall + rng.choice([0, -1, -30, 20]) * MINUTE
        expression = random_expression(rng, near, busy_days=rng.random() < 0.7)
        expected = expression.fire_times(clock)
        try:
            schedule = build(cron=expression.text, timezone=name)
        except ScheduleError:
            assert expected == [], expression.text
            continue
        context = (expression.text, name, change)
        assert_agrees(rng, schedule, expected, instants[0], instants[-1], context)
        for start in (change + minutes * MINUTE for minutes in (-45, -1, 0, 1, 20, 45)):
            rest = [instant for instant in expected if instant >= start]
            summary = (rest[0], rest[-1], len(rest)) if rest else None
            assert schedule.summarize(start, instants[-1]) == summary, (context, start)


@pytest.mark.parametrize(("name", "year"), ODD_YEARS)
def test_odd_clock_changes(name, year):
    changes = days_of_change(name, year)
    assert changes
    for noon in changes:
        compare_around_a_change(random.Random(f"{name} {noon}"), name, noon)


@pytest.mark.parametrize("seed", range(4))
def test_clock_changes_in_random_zones_and_years(seed):
    rng, compared = random.Random(seed), 0
    while compared < 25:
        name = rng.choice(zone_names())
        if changes := days_of_change(name, rng.randint(1973, 2060)):
            compare_around_a_change(rng, name, rng.choice(changes))
            compared += 1


@pytest.mark.parametrize("seed", range(4))
def test_day_fields_over_years(seed):
    rng = random.Random(seed)
    for _ in range(100):
        first = date(rng.choice([1971, 2027, 2099, 2399]), 1, 1) + rng.randrange(365) * DAY
        days = [first + n * DAY for n in range(800)]
        start, end = datetime.combine(days[0], time.min, UTC), datetime.combine(days[-1], time.max, UTC)
        expression = random_expression(rng, start, busy_days=False)
        expected = [datetime.combine(day, time(6, 30), UTC) for day in days if expression.matches_day(day)]
        text = " ".join(["30", "6", *expression.fields[2:]])
        try:
            schedule = build(cron=text)
        except ScheduleError:
            assert expected == [], text
            continue
        assert_agrees(rng, schedule, expected, start, end, text)
