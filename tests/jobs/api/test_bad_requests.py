import json

import pytest

from jobs.api.jobs import JobViewSet
from jobs.definitions.fields import FIELDS
from tests.support.api_client import definition
from tests.support.stepping import TARGET

MIB = 1024 * 1024
AWKWARD = ['"a\\u0000b"', '"\\ud800"', "NaN", "-Infinity", "9" * 400, '{"a": [1]}', "[[]]"]


def with_raw(field, raw, base):
    return json.dumps({**base, field: "@@"}).replace('"@@"', raw).encode()


@pytest.mark.parametrize("raw", AWKWARD, ids=lambda raw: raw[:12])
def test_an_awkward_value_is_refused_under_its_field(root, stores_nothing, raw):
    job = f"jobs/{root.job()['id']}"
    routes = {
        "POST jobs/": (definition(), [*FIELDS, "team", "alerts"]),
        f"PATCH {job}/": ({}, [*FIELDS, "team"]),
        f"POST {job}/pause/": ({}, ["until", "cancel_waiting", "reason"]),
        f"POST {job}/run/": ({}, ["scheduled_for"]),
        f"POST {job}/backfill/": ({}, ["start", "end", "dry_run", "force"]),
        "POST preview/": ({"cron": "@daily"}, ["cron", "timezone", "every_seconds", "after", "count"]),
        "PUT queues/q/": ({}, ["paused", "max_running", "max_per_second"]),
    }
    with stores_nothing():
        for route, (base, fields) in routes.items():
            for field in fields:
                assert field in root.call(*route.split(), with_raw(field, raw, base), 400), (route, field)


@pytest.mark.parametrize("raw", ['"\\u0000"', '{"\\udc00": 1}', "NaN", "1e999", "[" * 101 + "]" * 101])
def test_a_targets_body_must_be_storable(api, stores_nothing, raw):
    body = json.dumps(definition(target={**TARGET, "body": "@@"})).replace('"@@"', raw).encode()
    with stores_nothing():
        assert list(api.post("jobs/", body, 400)["target"]) == ["body"]


def test_a_value_of_another_json_type_is_not_converted(api, stores_nothing):
    job = f"jobs/{api.job(priority=5.0)['id']}"
    wrong = {"name": 5, "priority": "5", "max_attempts": True, "timeout_seconds": "1.5"}
    with stores_nothing():
        assert api.patch(f"{job}/", wrong, 400).keys() == wrong.keys()
        for value in ("no", 0):
            assert api.post(f"{job}/resume/", {"backfill": value}, 400) == {
                "backfill": ["Give true or false."]
            }


def test_a_whole_number_may_have_a_decimal_point(root):
    upstream = root.job()["id"]
    assert root.job(depends_on=[float(upstream)])["depends_on"] == [upstream]
    assert root.put("queues/q/", {"max_running": 2.0})["max_running"] == 2


def test_an_unknown_field_may_have_any_name(root):
    for route in ("POST jobs/", "PUT queues/q/"):
        root.call(*route.split(), b'{"\\ud800\\u0000": 1}', 400)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"name": ', "line 1 column 10"),
        (b'{"name": "caf\xe9"}', "UTF-8"),
        (b"[]", "object"),
        (b"null", "object"),
        (b"NaN", "NaN"),
        (b'{"priority": ' + b"9" * 5000 + b"}", "digits"),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_body_is_refused_with_the_cause(api, stores_nothing, body, message):
    job = f"jobs/{api.job()['id']}"
    with stores_nothing():
        for route in ("POST jobs/", f"PATCH {job}/", "PUT jobs/by-key/k/", f"POST {job}/cancel/"):
            assert message in api.call(*route.split(), body, 400)["detail"][0]


def test_nesting_near_the_recursion_limit_answers_400(api):
    for depth in range(800, 1000, 4):
        api.post("jobs/", with_raw("priority", "[" * depth + "]" * depth, definition()), 400)


def test_requests_and_responses_are_always_json(api):
    for content_type in ("application/x-www-form-urlencoded", "text/plain", ""):
        errors = api.call("POST", "jobs/", definition(), 415, content_type)
        assert "Content-Type: application/json" in errors["detail"][0]
    api.call("POST", "jobs/", definition(), 201, "Application/JSON; charset=utf-8", Accept="text/html")


@pytest.mark.parametrize(
    ("path", "body", "mib"), [("preview/", b'{"cron": "@daily"}', 8), ("jobs/bulk/", b"[]", 32)]
)
def test_a_body_over_the_size_limit_answers_413(api, path, body, mib):
    api.post(path, body.ljust(mib * MIB))
    assert f"{mib} MiB" in api.post(path, body.ljust(mib * MIB + 1), 413)["detail"][0]


def test_urls_that_name_no_object_answer_404(root):
    for path in ("jobs/0", f"jobs/{2**63}", f"runs/{'9' * 5000}", "jobs/x", "jobs/-1/runs", "secrets/a"):
        assert list(root.get(path, 404)) == ["detail"]


def test_a_wrong_method_query_or_host_is_refused(api, stores_nothing):
    job = f"jobs/{api.job()['id']}"
    with stores_nothing():
        api.put(f"{job}/", definition(), 405)
        assert "PATCH" in api.last["Allow"]
        api.get(f"{job}/cancel/", 405)
        assert list(api.post(f"{job}/pause/?reason=x", status=400)) == ["reason"]
        api.get("jobs/?" + "a=1&" * 1001, 400)
        assert "ALLOWED_HOSTS" in api.call("GET", "jobs/", status=400, Host="other.invalid")["detail"][0]


def test_an_internal_error_is_logged_and_not_shown(api, monkeypatch, caplog):
    monkeypatch.setattr(JobViewSet, "get_queryset", lambda _: 1 / 0)
    assert "division" not in str(api.get("jobs/", 500))
    assert "ZeroDivisionError" in caplog.text
