"""Every route, as each kind of caller."""


import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import resolve

from jobs.api.urls import router
from tests.integration.api.client import Api

READS = ["jobs", "runs"]
OWNED_READS = ["jobs/{job}", "jobs/{job}/runs", "jobs/{job}/events", "jobs/by-key/k", "runs/{run}"]
WRITES = ["POST jobs", "POST jobs/bulk"]
OWNED_WRITES = [
    *("PATCH jobs/{job}", "DELETE jobs/{job}", "PUT jobs/by-key/k?team=sales", "DELETE jobs/by-key/k"),
    *(f"POST jobs/{{job}}/{action}" for action in ("pause", "resume", "cancel", "run", "backfill")),
    *("POST runs/{run}/retry", "POST runs/{run}/cancel"),
]
QUEUES = ["queues", "queues/q", "PUT queues/q"]
ALL = [*READS, *OWNED_READS, *WRITES, *OWNED_WRITES, *QUEUES, "POST preview"]


@pytest.fixture
def walk(api, stores_nothing):
    """Asks with and without the final slash. The body is broken, so that a 400 means "let in"."""
    job = api.job(key="k")["id"]
    run = api.post(f"jobs/{job}/run/", status=201)["id"]

    def walk(caller, routes, status):
        with stores_nothing():
            for route in routes:
                method, _, url = route.format(job=job, run=run).rpartition(" ")
                path, mark, query = url.partition("?")
                for slash in ("", "/"):
                    caller.call(method or "GET", path + slash + mark + query, b"{", status)

    return walk


def test_these_tests_know_every_route():
    known = set()
    for route in ALL:
        method, _, url = route.format(job=1, run=1).rpartition(" ")
        known.add((resolve(f"/api/v1/{url.partition('?')[0]}").url_name, (method or "GET").lower()))
    assert known == {(url.name, how) for url in router.urls for how in url.callback.actions if how != "head"}


def test_nothing_answers_without_authentication(walk):
    elsewhere = ["OPTIONS jobs", "TRACE jobs", "/api", "/api/v1", "/api/v2/jobs", "POST nothing", "schema"]
    for caller in (Api(), Api("0" * 64), Api("two words"), Api("caf\xe9")):
        walk(caller, ALL + elsewhere, 401)
        assert caller.last["WWW-Authenticate"] == "Bearer"


def test_an_operator_is_let_in_everywhere_but_to_queues(api, walk):
    walk(api, READS + OWNED_READS, 200)
    walk(api, WRITES + OWNED_WRITES, 400)
    walk(api, QUEUES, 403)


def test_a_viewer_changes_nothing(member, walk):
    viewer = member("vi", "sales", "viewer")
    walk(viewer, READS + OWNED_READS, 200)
    walk(viewer, WRITES + OWNED_WRITES + QUEUES, 403)


def test_reading_takes_a_permission(member, walk):
    nobody = member("no", "sales", "viewer")
    User.objects.get(username="no").user_permissions.clear()
    walk(nobody, READS + OWNED_READS, 403)


@pytest.mark.parametrize("role", ["viewer", "developer"])
def test_another_teams_things_are_not_there(member, walk, role):
    stranger = member("bo", "finance", role)
    walk(stranger, [*OWNED_READS, *OWNED_WRITES, "jobs/by-key/k?team=sales"], 404)
    assert stranger.ids("jobs/") == stranger.ids("runs/") == []


def test_the_consoles_login_needs_a_csrf_token_to_write(api, stores_nothing):
    url = f"jobs/{api.job()['id']}/pause/"
    browser = Api()
    browser.client = Client(enforce_csrf_checks=True)
    browser.client.get("/admin/login/")
    browser.client.force_login(User.objects.get(username="ada"))
    csrf = {"X-CSRFToken": browser.client.cookies["csrftoken"].value}
    assert len(browser.ids("jobs/")) == 1
    with stores_nothing():
        assert "CSRF" in browser.post(url, status=403)["detail"][0]
        assert browser.client.post(f"/api/v1/{url}", {"reason": "a form"}, headers=csrf).status_code == 415
    assert browser.post(url, {"reason": "JSON"}, **csrf)["pause_reason"] == "JSON"
