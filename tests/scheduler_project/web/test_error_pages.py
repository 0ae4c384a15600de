"""Each error page says what to do next."""

from django.db import OperationalError
from django.test import Client

from runs.loop import presence
from tests.support.browser import QUEUES, ParsedPage


def test_an_unknown_url_links_to_the_console(console):
    shown = console.open("/admin/nothing/")
    assert (shown.status, shown.links) == (404, ["/admin/"])


def test_an_unknown_host_name_mentions_allowed_hosts(client):
    shown = ParsedPage(client.get("/admin/", headers={"Host": "other.example.com"}))
    assert (shown.status, "ALLOWED_HOSTS" in shown.text) == (400, True)


def test_a_django_admin_page_without_permission_explains_the_403(member):
    shown = member("viewer").open("/admin/auth/user/")
    assert (shown.status, "Your account may not" in shown.text) == (403, True)


def test_a_csrf_failure_says_that_nothing_was_changed(admin_user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(admin_user)
    shown = ParsedPage(client.post(f"{QUEUES}default/pause/", {"paused": "true"}))
    assert (shown.status, "Nothing was changed. Go back, reload" in shown.text) == (403, True)


def test_a_database_error_points_to_the_health_check(console, monkeypatch):
    def fail(now):
        raise OperationalError

    monkeypatch.setattr(presence, "live", fail)
    console.client.raise_request_exception = False
    shown = console.open("/admin/")
    assert (shown.status, "/healthz tells which" in shown.text) == (500, True)
