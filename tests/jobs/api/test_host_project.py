"""The API under a URL prefix, in a project whose views all need a login and run in a transaction."""

import pytest
from django.db import OperationalError, connection
from django.urls import include, path

from jobs.api import health, metrics
from tests.support.api_client import Api

urlpatterns = [
    path("cron/", include("jobs.api.urls")),
    path("cron/healthz", health.healthz),
    path("cron/healthz/scheduling", health.scheduling),
    path("cron/metrics", metrics.metrics),
]

pytestmark = pytest.mark.urls(__name__)


@pytest.fixture(autouse=True)
def _strict_project(settings, monkeypatch):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
    settings.LOGIN_URL = "/log-in/"
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)


def test_no_route_redirects_to_the_login_page(db, client):
    expected = {
        **dict.fromkeys(("healthz", "api/v1/schema/", "api/v1/docs/"), 200),
        **dict.fromkeys(("metrics", "api/v1/jobs/", "api/v1/nothing/"), 401),
        "healthz/scheduling": 503,
    }
    assert {route: client.get(f"/cron/{route}").status_code for route in expected} == expected


def test_each_route_gives_its_own_response_while_the_database_is_down(transactional_db, monkeypatch):
    def refuse():
        raise OperationalError("connection refused")

    caller = Api("tickbook_0")
    with monkeypatch.context() as outage:
        outage.setattr(connection, "ensure_connection", refuse)
        for route in ("healthz", "healthz/scheduling", "metrics", "api/v1/jobs/"):
            assert "database does not answer" in str(caller.get(f"/cron/{route}", 503)["detail"])
        for route in ("schema", "docs"):
            assert caller.client.get(f"/cron/api/v1/{route}/").status_code == 200


@pytest.mark.parametrize("wrong", ["api", "api/v2/jobs/", "api/v1/api/nothing"])
def test_an_unknown_url_points_to_the_docs_page(root, wrong):
    assert root.get(f"/cron/{wrong}", 404)["detail"][0].endswith(" at /cron/api/v1/docs/.")
