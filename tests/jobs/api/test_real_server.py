"""Behaviour that Django's test client cannot show: it needs a real web server."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.api_client import definition


def connect(site):
    printed = site.run("create_token", "root", "--superuser").stdout
    (token,) = printed.splitlines()
    host = site.web().removeprefix("http://")

    def ask(method, path, body=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with closing(HTTPConnection(host, timeout=60)) as connection:
            connection.request(method, f"/api/v1/{path}", body, headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    return ask


@pytest.mark.slow
def test_chunked_bodies_are_read_and_oversized_ones_refused(deployment):
    ask = connect(deployment)
    status, job = ask("POST", "jobs", iter([json.dumps(definition()).encode()]))
    assert status == 201
    pause = f"jobs/{job['id']}/pause"
    assert ask("POST", pause, iter([b'{"reason": ', b'"in pieces"}']))[1]["pause_reason"] == "in pieces"
    assert ask("POST", pause, iter([]))[0] == 200
    large = b" " * 20_000_000
    assert ask("POST", pause, large)[0] == ask("POST", pause, iter([large]))[0] == 413


@pytest.mark.postgres
@pytest.mark.slow
def test_the_api_answers_503_while_the_database_is_down_and_then_recovers(cluster, fresh_install):
    fresh_install.env |= {"DATABASE_URL": cluster.url(), "SECRET_KEY": "test"}
    fresh_install.run("migrate")
    ask, job = connect(fresh_install), json.dumps(definition())
    assert {ask("GET", "jobs")[0] for _ in range(8)} == {200}
    cluster.stop()
    down = 503, {"detail": ["The database does not answer. Try again shortly."]}
    assert ask("GET", "jobs") == ask("POST", "jobs", job) == down
    cluster.start()
    assert {ask("POST", "jobs", job)[0] for _ in range(8)} == {201}
