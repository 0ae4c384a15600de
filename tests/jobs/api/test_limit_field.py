import pytest

from tests.support.api_client import definition

LIMIT = {"key": "customer:42", "max_running": 2, "max_per_second": None}


def test_every_route_that_writes_a_job_takes_a_limit(api):
    given = {"max_running": 2.0, "key": "customer:42"}
    assert list(api.job(limit=given)["limit"].items()) == list(LIMIT.items())
    assert api.put("jobs/by-key/one/", definition(limit=given), 201)["limit"] == LIMIT
    limited, free = api.post("jobs/bulk/", [definition(limit=given), definition()], 200)
    assert [api.get(f"jobs/{pk}/")["limit"] for pk in (limited, free)] == [LIMIT, None]
    assert api.put("jobs/by-key/one/", definition(), 200)["limit"] is None


def test_a_patch_replaces_a_limit_whole_and_is_audited(api):
    url = f"jobs/{api.job(limit=LIMIT)['id']}/"
    assert api.patch(url, {"priority": 1})["limit"] == LIMIT
    rate = {"key": "a@example.com", "max_running": None, "max_per_second": 5}
    job = api.patch(url, {"limit": {"key": "a@example.com", "max_per_second": 5}})
    assert (job["limit"], type(job["limit"]["max_per_second"])) == (rate, int)
    assert api.patch(url, {"limit": job["limit"]})["version"] == job["version"]
    assert api.get(f"{url}events/")["results"][0]["changes"] == {"limit": {"before": LIMIT, "after": rate}}
    assert api.patch(url, {"limit": None})["limit"] is None


def test_a_run_shows_its_copy_of_the_limit(api):
    for limit in (LIMIT, None):
        run = api.post(f"jobs/{api.job(limit=limit)['id']}/run/", {}, 201)
        assert run["limit"] == api.get("runs/")["results"][0]["limit"] == limit


@pytest.mark.parametrize(
    "key", ["7", "a+b@example.com", "Müller & Söhne / 東京", "<b>'%s\"\\{x}", "two  spaces", "😀" * 200]
)
def test_a_key_is_any_plain_text(api, key):
    assert api.get(f"jobs/{api.job(limit=LIMIT | {'key': key})['id']}/")["limit"]["key"] == key


@pytest.mark.parametrize(
    ("part", "value"),
    [
        *(
            ("key", key)
            for key in (None, 42, "", " a", "a\xa0", "a\nb", "a\0", "\ud800", "a\u202eb", "x" * 201)
        ),
        *(("max_running", number) for number in (None, 0, 1.5, True, "2", 1_000_001, [])),
        *(("max_per_second", number) for number in (0, -1, True, "2", 1e7, 10**400, float("nan"))),
        ("max_runing", 2),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_wrong_part_is_named(api, stores_nothing, part, value):
    with stores_nothing():
        errors = api.post("jobs/", definition(limit=LIMIT | {part: value}), 400)
    assert (list(errors), list(errors["limit"])) == (["limit"], [part])


@pytest.mark.parametrize("limit", [{}, [], 2, "customer:42", False])
def test_a_limit_is_an_object_with_a_key(api, limit):
    assert list(api.post("jobs/", definition(limit=limit), 400)) == ["limit"]
