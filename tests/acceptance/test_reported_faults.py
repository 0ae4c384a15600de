"""Faults that users of other schedulers have reported, checked here with real processes."""

import json
import urllib.request
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.deployment import get
from tests.support.fleet import kill
from tests.support.receiver import Receiver
from tests.support.waiting import wait_for


class Site:
    """A web server, a scheduler and a worker, known only through the API and what the jobs call."""

    def __init__(self, deployment, receiver):
        self.deployment, self.receiver = deployment, receiver
        deployment.env |= {"TICKBOOK_HTTP_ALLOW": "127.0.0.1/32", "SECRET_KEY": "test"}
        deployment.run("migrate")
        self._token = deployment.run("create_token", "robot", "--superuser").stdout.strip()
        self.start_loops()
        self.url = deployment.web()

    def start_loops(self):
        self.loops = [self.deployment.start(command) for command in ("run_scheduler", "run_worker")]

    def health(self):
        return get(f"{self.url}/healthz/scheduling")[0]

    def ask(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
            return json.loads(answer.read() or "null")

    def put(self, key, **schedule):
        target = {"type": "http", "url": self.receiver.url(f"/{key}")}
        return self.ask("PUT", f"jobs/by-key/{key}/", {**schedule, "target": target})

    def calls(self):
        """Return the path and the fire time of each request."""
        requests = list(self.receiver.requests)
        return [(r.path, datetime.fromisoformat(r.headers["Tickbook-Scheduled-For"])) for r in requests]


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.mark.postgres
def test_health_fails_during_a_lost_connection_and_firing_resumes_afterwards(
    cluster, fresh_install, receiver
):
    fresh_install.env["DATABASE_URL"] = cluster.url()
    site = Site(fresh_install, receiver)
    first = datetime.fromisoformat(site.put("tick", every_seconds=1)["next_run_at"])
    receiver.wait_for(1, timeout=60)
    wait_for(lambda: site.health() == 200, 60)

    cluster.stop()
    assert site.health() == 503
    for loop in site.loops:
        loop.wait_for_log("The database failed")
    assert site.health() == 503
    cluster.start()

    seconds = int((datetime.now(UTC) - first).total_seconds()) + 2
    expected = {("/tick", first + timedelta(seconds=n)) for n in range(seconds)}
    wait_for(lambda: expected <= set(site.calls()), 90, "every fire time, through the outage and after it")
    wait_for(lambda: site.health() == 200, 60)
    assert all(loop.running for loop in site.loops)


def test_five_puts_and_a_restart_give_one_run_and_a_cancel_gives_none(fresh_install, receiver):
    site = Site(fresh_install, receiver)
    wait_for(lambda: site.health() == 200, 60)
    for days in (30, 400, 2, 90):
        for key in ("kept", "revoked"):
            site.put(key, run_at=(datetime.now(UTC) + timedelta(days=days)).isoformat())
    kill(*site.loops)
    last = datetime.now(UTC) + timedelta(seconds=1)
    kept, revoked = (site.put(key, run_at=last.isoformat()) for key in ("kept", "revoked"))
    site.ask("DELETE", "jobs/by-key/revoked/")
    site.start_loops()

    wait_for(lambda: site.ask("GET", "runs/?status=succeeded")["results"], 60)
    assert site.calls() == [("/kept", last)]
    jobs = site.ask("GET", "jobs/")["results"]
    assert [(job["status"], job["next_run_at"]) for job in jobs] == [("cancelled", None), ("completed", None)]
    runs = [(run["job"], run["status"]) for run in site.ask("GET", "runs/")["results"]]
    # If its time came before the cancel did, that is recorded.
    assert [run for run in runs if run != (revoked["id"], "skipped")] == [(kept["id"], "succeeded")]
