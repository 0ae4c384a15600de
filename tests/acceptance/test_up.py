import json
import os
import re
import signal
import socket
import uuid

import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.models import Group, User

from runs import targets
from runs.db import clock, transactions
from runs.models import Attempt, Run, RunOptions
from runs.queue import NewRun, enqueue
from tests.support.deployment import get, refusal
from tests.support.processes import descendants, living
from tests.support.waiting import wait_for


def start_up(deployment, *args, bind="127.0.0.1:0", **env):
    up = deployment.start("up", "--bind", bind, *args, env=env)
    up.wait_for_log("Started scheduler")
    up.url = re.search(r"Console: +(\S+)/admin/", up.log)[1]
    return up


def pids(up, child):
    return [int(pid) for pid in re.findall(rf"Started {child} \(pid (\d+)\)", up.log)]


def add_run(**target):
    target_json = json.dumps(targets.clean(target))
    terms = RunOptions("some-queue", 0, target["type"], target_json, 60, 3, 1, 1, 60, "allow", False, 10)
    team, now = Group.objects.create(name="team"), clock.now()
    with transactions.bounded_atomic():
        enqueue([NewRun(uuid.uuid4(), None, team.pk, terms, "manual", now, now)], now)


@pytest.fixture
def busy(deployment):
    """`up` with its web server ready, during a run that ends when the file `go` appears."""
    script = "touch begun; until [ -e go ]; do sleep 0.1; done"
    add_run(type="command", command=script, cwd=str(deployment.folder))
    up = start_up(deployment, TICKBOOK_SHUTDOWN_SECONDS=600)
    wait_for((deployment.folder / "begun").exists)
    assert get(f"{up.url}/healthz")[0] == 200
    up.family = descendants(up.pid)
    assert len(up.family) >= 6
    return up


@pytest.mark.both_databases
def test_the_first_start_prints_a_password_and_runs_the_example(deployment):
    User.objects.create_superuser("a-token-only")
    up = start_up(deployment, "--example", "--workers", "2")
    password = re.search(r"Password: (\S+)", up.log)[1]
    assert authenticate(username="admin", password=password).is_superuser
    wait_for(Run.objects.filter(status="succeeded").exists, timeout=60)
    assert 'name="password"' in get(up.url)[1]
    assert pids(up, "worker 2")
    up.signal(signal.SIGTERM)
    assert up.wait() == 0
    assert "Traceback" not in up.log

    again = start_up(deployment, "--example", bind=up.url.removeprefix("http://"))
    assert "Password:" not in again.log
    assert authenticate(username="admin", password=password)


def test_ctrl_c_lets_a_run_finish_and_leaves_no_process(deployment, busy):
    os.killpg(busy.pid, signal.SIGINT)
    wait_for(lambda: not living(pids(busy, "scheduler") + pids(busy, "web")))
    assert busy.running
    (deployment.folder / "go").touch()
    assert busy.wait() == 0
    assert Run.objects.get().status == "succeeded"
    assert not living(busy.family)


def test_a_second_ctrl_c_interrupts_the_run(busy):
    def ends_on_ctrl_c():
        busy.signal(signal.SIGINT)
        return not busy.running

    wait_for(ends_on_ctrl_c)
    assert busy.wait() == 0
    assert Attempt.objects.get().outcome == "interrupted"
    assert not living(busy.family)


def test_killing_up_leaves_no_process(busy):
    os.killpg(busy.pid, signal.SIGKILL)
    wait_for(lambda: not living(busy.family))
    assert Attempt.objects.get().outcome == "interrupted"


def test_a_dead_child_is_restarted_with_a_growing_delay(deployment):
    up = start_up(deployment, "--workers", "0")
    assert get(f"{up.url}/healthz")[0] == 200
    gunicorns_workers = descendants(pids(up, "web")[0])
    for started in (1, 2):
        os.kill(pids(up, "web")[-1], signal.SIGKILL)
        wait_for(lambda started=started: len(pids(up, "web")) > started)
    assert re.findall(r"Web was ended by signal 9; starting it again in (\S+) s", up.log) == ["0.5", "1"]
    assert get(f"{up.url}/healthz")[0] == 200
    assert gunicorns_workers
    assert not living(gunicorns_workers)


def test_the_bound_host_is_allowed_and_no_other(deployment):
    up = start_up(deployment, "--workers", "0", bind="localhost:0", ALLOWED_HOSTS="tickbook.example")
    assert get(up.url)[0] == 200
    assert get(f"{up.url}/admin/login/", Host="tickbook.example")[0] == 200
    assert get(f"{up.url}/admin/login/", Host="other.example")[0] == 400


def test_a_port_in_use_gives_a_one_line_error_before_anything_is_created(fresh_install):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = fresh_install.run("up", env={"TICKBOOK_BIND": address}, check=False)
    assert f"Cannot listen on {address}: Address already in use" in refusal(done)
    assert not list(fresh_install.folder.iterdir())


@pytest.mark.parametrize("argument", ["--bind=8000", "--workers=-1"])
def test_a_bad_option_gives_a_one_line_error(fresh_install, argument):
    assert argument.partition("=")[0] in refusal(fresh_install.run("up", argument, check=False))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_commands_get_the_tz_that_up_was_started_with(deployment, tmp_path, zone):
    start_up(deployment, TZ=zone)
    add_run(type="command", command="echo ${TZ-None} >new; mv new zone", cwd=str(tmp_path))
    wait_for((tmp_path / "zone").exists)
    assert (tmp_path / "zone").read_text() == f"{zone}\n"
