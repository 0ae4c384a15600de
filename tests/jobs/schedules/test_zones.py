"""Loading time zones, and converting local times."""

import struct
import zoneinfo
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import pytest

from jobs.schedules import ScheduleError, to_utc, zone, zone_name, zone_names, zones
from jobs.schedules.utc_offsets import span_at

at = datetime.fromisoformat


def test_names_in_any_letter_case():
    assert zone_name("america/NEW_york") == "America/New_York"
    assert zone("utc") is zone("UTC")
    assert "Europe/Berlin" in zone_names()


@pytest.mark.parametrize(
    "name", ["", "America", "../UTC", "UTC\0", "\ud800", "tzdata.zi", "localtime"], ids=ascii
)
def test_other_names_are_refused(name):
    with pytest.raises(ScheduleError) as refusal:
        zone(name)
    assert refusal.value.field == "timezone"
    assert refusal.value.message.isprintable()


def test_the_systems_zone_data_is_not_used(tmp_path):
    (tmp_path / "Japan").write_bytes((files("tzdata") / "zoneinfo/UTC").read_bytes())
    zoneinfo.reset_tzpath([tmp_path])
    zones._load.cache_clear()
    try:
        assert zone("Japan").utcoffset(at("2027-01-01T00:00")) == timedelta(hours=9)
    finally:
        zoneinfo.reset_tzpath()


def test_a_local_time_in_utc():
    instant = to_utc(at("2027-03-14T03:00"), "america/new_york")
    assert instant == at("2027-03-14T07:00Z")
    assert instant.tzinfo is UTC


@pytest.mark.parametrize(
    ("local", "cause"),
    [
        ("2027-03-14T02:30", "does not exist.*Add an offset"),
        ("2027-11-07T01:30", "happens twice.*Add an offset.*-04:00 or .*-05:00"),
        ("0001-01-01T00:00", "1970 to 2999"),
        ("9999-12-31T23:59", "1970 to 2999"),
    ],
)
def test_a_local_time_that_is_not_one_instant_is_refused(local, cause):
    with pytest.raises(ScheduleError, match=cause) as refusal:
        to_utc(at(local), "America/New_York", field="ends_at")
    assert refusal.value.field == "ends_at"


def listed_transitions(name):
    """The 64-bit transition times of a TZif file, which follow its second header."""
    data = (files("tzdata") / "zoneinfo" / name).read_bytes()
    header = data.index(b"TZif", 4)
    (count,) = struct.unpack_from(">l", data, header + 32)
    return struct.unpack_from(f">{count}q", data, header + 44)


@pytest.mark.slow
def test_probing_finds_every_change_that_the_zone_data_lists():
    """Guards against a release of tzdata with two changes too close together for the probes."""
    checked = 0
    one_name_each = {(files("tzdata") / "zoneinfo" / name).read_bytes(): name for name in zone_names()}
    for name in one_name_each.values():
        for instant in listed_transitions(name):
            before, after = (
                datetime.fromtimestamp(t, zone(name)).utcoffset() for t in (instant - 1, instant)
            )
            if instant > 0 and before != after:
                span = span_at(zone(name), instant)
                assert span.start == instant, name
                assert (span.offset_before, span.offset) == (before.total_seconds(), after.total_seconds())
                checked += 1
    assert checked > 5000
