"""Runs survive a database outage longer than their lease, and wait for a deploy that adds their task."""

import signal
import textwrap
from datetime import timedelta

import pytest
from django.db import connection

from runs.db import clock
from runs.models import Run
from tests.chaos.proxy import Proxy
from tests.support.fleet import SHORT_LEASE, ended, enqueue, history, pid_of
from tests.support.processes import living
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres


@pytest.fixture
def proxy(fleet):
    """A database proxy for the processes that are started with its `env`."""
    port = connection.settings_dict["PORT"]
    proxy = Proxy(lambda _: int(port))
    proxy.env = {
        "DATABASE_URL": fleet.deployment.env["DATABASE_URL"].replace(f":{port}/", f":{proxy.ports[0]}/")
    }
    fleet.unexpected.remove("The database failed")
    yield proxy
    proxy.close()


def test_a_worker_that_is_cut_off_stops_only_its_exclusive_runs(fleet, proxy):
    recorders, exclusive = fleet.each_kind(), fleet.command()
    runs = [enqueue(recorder.target, max_attempts=1) for recorder in recorders]
    bound = enqueue(exclusive.target, overlap="queue")
    fleet.start(schedulers=1, env=SHORT_LEASE)
    fleet.worker(env=SHORT_LEASE | proxy.env | {"TICKBOOK_MAX_LEASE_SECONDS": 5})
    for recorder in (*recorders, exclusive):
        recorder.wait_for()

    with proxy.partitioned():
        assert [history(ended(run)) for run in runs] == [["failed", "lost"]] * 3
        wait_for(lambda: history(bound) == ["waiting", "lost"])
        assert not living([exclusive.starts[0].pid])
        recorders[0].open()

    wait_for(lambda: [history(run)[0] for run in runs] == ["succeeded", "running", "running"], 60)
    for recorder in (*recorders, exclusive):
        recorder.open()
    assert [history(ended(run)) for run in runs] == [["succeeded", "succeeded"]] * 3
    assert [len(recorder.starts) for recorder in recorders] == [1, 1, 1]
    assert history(ended(bound)) == ["succeeded", "lost", "succeeded"]


def test_a_stopping_worker_keeps_a_result_until_the_database_is_back(fleet, proxy):
    recorder = fleet.command()
    run = enqueue(recorder.target, max_attempts=1)
    worker = fleet.worker(env=SHORT_LEASE | proxy.env | {"TICKBOOK_SHUTDOWN_SECONDS": 0})
    recorder.wait_for()

    with proxy.partitioned():
        recorder.open()
        worker.signal(signal.SIGTERM)
        worker.wait_for_log("The database failed")
        long_lost = Run.objects.get().lease_expires_at + timedelta(seconds=4)
        wait_for(lambda: clock.now() > long_lost)
        assert worker.running

    assert worker.wait() == 0
    assert history(run) == ["succeeded", "succeeded"]


@pytest.mark.parametrize("deploy", ["new worker", "SIGUSR2"])
def test_a_new_task_waits_for_a_worker_that_has_it(fleet, tmp_path, monkeypatch, settings, deploy):
    header = "from tests.sample_tasks import task\n"
    added = header + textwrap.dedent("""
        @task
        def added():
            return "new"
    """)
    for release, code in (("old", header), ("new", added)):
        (tmp_path / release).mkdir()
        (tmp_path / release / "deployed_tasks.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path / "new")
    settings.TICKBOOK_TASK_MODULES = ["deployed_tasks"]

    def start(release):
        return fleet.worker(env={"TICKBOOK_TASK_MODULES": "deployed_tasks", "PYTHONPATH": tmp_path / release})

    run = enqueue({"type": "python", "task": "deployed_tasks.added"}, max_attempts=1)
    worker = start("old")
    worker.wait_for_log("lacks the task deployed_tasks.added")
    if deploy == "SIGUSR2":
        (tmp_path / "old" / "deployed_tasks.py").write_text(added)
        worker.signal(signal.SIGUSR2)
    else:
        worker = start("new")

    run = ended(run)
    assert (history(run), run.result, pid_of(run.attempts[0])) == (
        ["succeeded", "succeeded"],
        "new",
        worker.pid,
    )
