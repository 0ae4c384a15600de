"""What the web server says while the disk is full."""

from datetime import timedelta

import pytest
from django.test import Client

from runs.access import tokens
from runs.access.callers import Caller
from runs.db import clock, write_check
from runs.loop.presence import Presence
from runs.models.states import ProcessRole
from tests.support.full_disk import refusing_writes

pytestmark = pytest.mark.usefixtures("transactional_db")

FULL = "disk is full."


@pytest.fixture(autouse=True)
def _clear_cached_check():
    write_check._check_disk.cache_clear()
    yield
    write_check._check_disk.cache_clear()


def write_heartbeats(seconds_ago):
    for role in ProcessRole:
        Presence(role).heartbeat(clock.now() - timedelta(seconds=seconds_ago))


def test_health_and_the_overview_name_the_full_disk(admin_client):
    write_heartbeats(15)
    with refusing_writes():
        health = admin_client.get("/healthz/scheduling")
        assert (health.status_code, health.json()["detail"]) == (503, f"The database's {FULL}")
        assert FULL in admin_client.get("/admin/tickbook_jobs/job/overview/").text


def test_health_writes_nothing_while_the_loops_keep_up(client):
    write_heartbeats(0)
    with refusing_writes():
        assert client.get("/healthz/scheduling").status_code == 200


def test_a_page_that_must_write_names_the_full_disk(admin_user):
    browser = Client(raise_request_exception=False)
    with refusing_writes():
        page = browser.post("/admin/login/", {"username": "admin", "password": "password"})
    assert page.status_code == 503
    assert FULL in page.text


def test_the_api_can_still_be_read(admin_user, settings):
    settings.TICKBOOK_API_REQUESTS_PER_MINUTE = 500  # This makes the requests be counted in the database.
    token = tokens.create(Caller.of(admin_user), admin_user, "unused")
    api = Client(headers={"Authorization": f"Bearer {token}"})
    with refusing_writes():
        assert {api.get("/api/v1/jobs/").status_code for _ in range(12)} == {200}
