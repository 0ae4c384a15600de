import json
from pathlib import Path

import pytest

CASES = Path(__file__).parents[1] / "schedules" / "cases" / "cron.jsonl"


@pytest.fixture
def api(member):
    return member("vi", "sales", "viewer")


def test_preview_agrees_with_the_table_of_cron_cases(api):
    for case in map(json.loads, CASES.read_text().splitlines()):
        asked = {name: case[name] for name in ("cron", "timezone", "after") if name in case}
        if times := case.get("next"):
            assert api.post("preview/", asked | {"count": len(times)})["times"] == times, case["id"]
        else:
            assert api.post("preview/", asked, 400).keys() & {"cron", "timezone"}, case["id"]


def test_preview_returns_the_next_five_times_by_default(api):
    preview = api.post("preview/", {"cron": "0 0 * * *"})
    assert preview["times"] == [f"2027-01-0{day}T00:00:00Z" for day in range(2, 7)]
    assert "00:00" in preview["description"]
    assert preview["warnings"] == []


def test_an_interval_has_the_times_of_a_job_created_now(api, root):
    times = api.post("preview/", {"every_seconds": 90, "count": 2})["times"]
    assert times == [root.job(every_seconds=90)["next_run_at"], "2027-01-01T00:01:31Z"]


def test_bounds_are_inclusive_and_local_times_are_read_in_the_zone(api):
    bounds = {"starts_at": "2027-02-01T09:00:00", "ends_at": "2027-02-01T10:00:00", "timezone": "Asia/Tokyo"}
    times = api.post("preview/", {"every_seconds": 3600, **bounds})["times"]
    assert times == ["2027-02-01T00:00:00Z", "2027-02-01T01:00:00Z"]
    assert api.post("preview/", {"run_at": times[0]})["times"] == times[:1]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"cron": "30 2 * * *", "timezone": "America/New_York", "after": "2027-03-13T00:00Z"}, "not exist"),
        ({"cron": "*/90 * * * *"}, "90"),
        ({"run_at": "2026-01-01T00:00:00Z"}, "no fire time"),
    ],
)
def test_preview_warns_of_a_surprising_schedule(api, asked, message):
    (warning,) = api.post("preview/", asked)["warnings"]
    assert message in warning


@pytest.mark.parametrize(
    ("field", "value"),
    [("count", 0), ("count", 1001), ("after", "9999-01-01T00:00:00Z"), ("cron", None), ("name", "x")],
)
def test_invalid_input_is_refused_under_its_field(api, field, value):
    assert list(api.post("preview/", {"cron": "@daily", field: value}, 400)) == [field]
