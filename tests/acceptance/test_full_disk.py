"""A real disk fills up under running processes, and is freed again."""

import json
import shutil
import urllib.error
import urllib.request
from contextlib import ExitStack

import psycopg
import pytest

from tests.support.deployment import get
from tests.support.full_disk import SmallDisk
from tests.support.postgres import Cluster, unprivileged
from tests.support.waiting import wait_for

FULL = "The database's disk is full."


@pytest.fixture
def disk(request, fresh_install):
    """A small disk with a new database on it. PostgreSQL keeps its write-ahead log elsewhere."""
    with ExitStack() as stack:
        if request.config.option.postgres:
            cluster = stack.enter_context(Cluster())
            disk = stack.enter_context(SmallDisk(cluster.folder / "disk", megabytes=24))
            (space := disk.folder / "space").mkdir(mode=0o700)
            if owner := unprivileged():
                shutil.chown(space, owner["user"], owner["group"])
            with psycopg.connect(cluster.url(), autocommit=True) as admin:
                admin.execute(f"CREATE TABLESPACE small LOCATION '{space}'")
                admin.execute("CREATE DATABASE cramped TABLESPACE small")
            fresh_install.env["DATABASE_URL"] = cluster.url("cramped")
        else:
            disk = stack.enter_context(SmallDisk(fresh_install.folder / "disk"))
            fresh_install.env["DATABASE_URL"] = f"sqlite:///{disk.folder}/tickbook.sqlite3"
        yield disk


def post(url, body, headers):
    headers = {**headers, "Content-Type": "application/json"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


class LongRun:
    """A command with one attempt, which has begun and goes on until it is let go."""

    def __init__(self, api, token, folder):
        folder.mkdir()
        self._folder, self._token = folder, token
        script = f"cd {folder}; echo >> starts; until [ -e go ]; do sleep 0.1; done; echo done; touch ended"
        job = {"name": folder.name, "cron": "@yearly", "max_attempts": 1, "overlap": "allow"}
        _, job = post(f"{api}/jobs/", {**job, "target": {"type": "command", "command": script}}, token)
        _, run = post(f"{api}/jobs/{job['id']}/run/", {}, token)
        self._url = f"{api}/runs/{run['id']}/"
        wait_for((folder / "starts").exists)

    def let_go(self):
        (self._folder / "go").touch()
        wait_for((self._folder / "ended").exists)

    def result(self):
        """Return its status, its attempts' outputs and how often it began, once it has finished."""
        wait_for(lambda: self._read()["finished_at"], 60)
        run, starts = self._read(), (self._folder / "starts").stat().st_size
        return run["status"], [attempt["output"] for attempt in run["attempts"]], starts

    def _read(self):
        return json.loads(get(self._url, **self._token)[1])


@pytest.mark.both_databases
def test_a_full_disk_is_logged_once_and_no_run_is_lost(fresh_install, disk):
    fresh_install.env["TICKBOOK_LEASE_SECONDS"] = "3"
    fresh_install.run("migrate")
    token = {
        "Authorization": f"Bearer {fresh_install.run('create_token', 'robot', '--superuser').stdout.strip()}"
    }
    loops = [fresh_install.start("run_scheduler"), fresh_install.start("run_worker")]
    url = fresh_install.web()
    jobs, health = f"{url}/api/v1/jobs/", f"{url}/healthz/scheduling"
    wait_for(lambda: get(health)[0] == 200, 60)
    ticks = fresh_install.folder / "ticks"
    job = {"name": "tick", "every_seconds": 1, "target": {"type": "command", "command": f"echo >> {ticks}"}}
    assert post(jobs, job, token)[0] == 201
    wait_for(ticks.exists)
    outlasts, ends = (
        LongRun(f"{url}/api/v1", token, fresh_install.folder / name) for name in ("outlasts", "ends")
    )

    disk.fill()
    # Health looks at the disk only once a loop is 10 s behind, which is over three leases.
    wait_for(lambda: get(health) == (503, json.dumps({"status": "unavailable", "detail": FULL})), 90)
    ends.let_go()
    assert wait_for(lambda: (answer := post(jobs, job, token))[0] != 201 and answer) == (
        503,
        {"detail": [f"{FULL} Try again shortly."]},
    )
    assert get(jobs, **token)[0] == 200
    assert get(f"{url}/healthz")[0] == 200

    disk.free()
    before = ticks.stat().st_size
    wait_for(lambda: get(health)[0] == 200 and ticks.stat().st_size > before, 60)
    outlasts.let_go()
    assert outlasts.result() == ends.result() == ("succeeded", ["done\n"], 1)
    troubled = [loop for loop in loops if FULL in loop.log]
    assert troubled
    for loop in troubled:
        loop.wait_for_log("The database takes writes again.")
        assert loop.log.count("The database") == 3, loop.log  # The first line has the words twice.
        assert "Traceback" not in loop.log
