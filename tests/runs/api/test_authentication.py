"""How the API authenticates its caller. `tests/runs/access` checks what each caller may do."""

from collections import defaultdict

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import resolve

from tests.runs.access.routes import API
from tests.support.api_client import Api, create_token


def test_every_route_answers_with_or_without_the_final_slash():
    for request in API:
        path = request.url.partition("?")[0].format_map(defaultdict(lambda: 1))
        plain, slashed = resolve(path), resolve(f"{path}/")
        assert (plain.route, plain.kwargs) == (slashed.route, slashed.kwargs)


@pytest.mark.parametrize("token", [None, "0" * 64, "two words", "caf\xe9", "a\0"])
def test_without_a_valid_token_every_url_answers_401(db, token):
    caller = Api(token)
    for route in ["GET jobs", "OPTIONS jobs", "GET /api", "GET /api/v1", "GET /api/v2/jobs", "POST nothing"]:
        caller.call(*route.split(), status=401)
        assert caller.last["WWW-Authenticate"] == "Bearer"


def test_checks_come_in_the_order_token_url_permission_body(api, member):
    url = f"jobs/{api.job()['id']}/pause/"
    callers = [Api(), member("bo", "finance", "viewer"), member("vi", "sales", "viewer"), api]
    for caller, status in zip(callers, (401, 404, 403, 400), strict=True):
        caller.post(url, b"{", status)


def test_a_metrics_token_reads_only_metrics(api):
    scraper = Api(create_token("prometheus", "--role", "metrics"))
    assert scraper.client.get("/metrics").status_code == 200
    for route in ("jobs", "runs", "secrets", "queues", "processes", "alerts", "incidents"):
        scraper.get(route, 403)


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
