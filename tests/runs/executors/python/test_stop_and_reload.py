"""How a task is stopped, and how its process is reloaded and closed."""

import json
import os
import select
import signal

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from tests.acceptance.manual.pages import blocks
from tests.support.executor_driver import Driver, alive, lines, python
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def _allow_tasks(settings):
    settings.TICKBOOK_TASK_MODULES = [
        "tests.sample_tasks",
        "tests.runs.executors.python.untidy_tasks",
        "deployed",
    ]


def untidy(name, *args, **kwargs):
    return python(f"tests.runs.executors.python.untidy_tasks.{name}", *args, **kwargs)


def stopped(driver, log, name, *args, outcome="cancelled"):
    run = driver.submit(untidy(name, log, *args))
    (pid,) = driver.pids(log, 1)
    driver.stop(run, outcome, grace=600)
    result = driver.wait_for_result(run)
    assert (result.outcome, result.result, alive(pid)) == (outcome, None, False)
    return result


@pytest.mark.parametrize(
    ("outcome", "then"), [("timed_out", "raise"), ("cancelled", "return"), ("interrupted", "fail")]
)
def test_a_task_gets_the_reason_and_cannot_change_the_outcome(one_slot, tmp_path, outcome, then):
    result = stopped(one_slot, tmp_path / "log", "clean_up", then, outcome=outcome)
    assert result.output.startswith(f"{outcome}\nfinally\n")
    assert ("The clean-up failed." in result.output) == (then == "fail")
    assert result.error.startswith("Stopped.")


@pytest.mark.parametrize("in_sync_code", [False, True])
def test_an_async_task_is_cancelled(one_slot, tmp_path, in_sync_code):
    result = stopped(one_slot, tmp_path / "log", "clean_up_async", in_sync_code, outcome="timed_out")
    assert result.output == "timed_out\nfinally\n" * in_sync_code + "cancelled\n"
    assert "in clean_up_async" in result.error


def test_the_manuals_example_cleans_up(one_slot, tmp_path, monkeypatch):
    (example,) = blocks("docs/reference/task-processes.md")
    log = tmp_path / "log"
    hanging = example.text.replace("time.sleep(600)", f"_hang({str(log)!r})")
    (tmp_path / "deployed.py").write_text(
        f"from tests.runs.executors.python.untidy_tasks import _hang\n{hanging}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run = one_slot.submit(python("deployed.export_orders"))
    one_slot.pids(log, 1)
    one_slot.stop(run, "cancelled", grace=600)
    assert one_slot.wait_for_result(run).output == "Giving up: cancelled\nRemoving the half-written file\n"


def test_a_task_that_goes_on_is_killed_after_the_shortest_grace(one_slot, tmp_path):
    run, behind = one_slot.submit_all(untidy("clean_up", tmp_path / "log", "hang"), python("noop"))
    one_slot.pids(tmp_path / "log", 1)
    one_slot.stop(run, "cancelled", grace=600)
    one_slot.pids(tmp_path / "log", 2)
    assert not one_slot.results
    one_slot.stop(run, "lost", grace=0.05)
    one_slot.stop(run, "timed_out", grace=600)
    result = one_slot.wait_for_result(run)
    assert (result.outcome, result.output) == ("cancelled", "cancelled\n")
    assert one_slot.wait_for_result(behind).outcome == "succeeded"


def test_a_stop_rolls_back_the_transaction(transactional_db, one_slot, tmp_path):
    stopped(one_slot, tmp_path / "log", "write_and_hang")
    assert [group.name for group in Group.objects.exclude(name="default")] == ["cleaned up"]


@pytest.mark.postgres
def test_a_stop_cancels_the_statement_on_the_server(transactional_db, one_slot):
    def sleepers():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
            )
            return cursor.fetchall()

    run = one_slot.submit(untidy("write_and_hang", "", "SELECT pg_sleep(600)"))
    one_slot.until(lambda: run in one_slot.begun)
    wait_for(sleepers)
    one_slot.stop(run, grace=600)
    assert one_slot.wait_for_result(run).outcome == "timed_out"
    assert not sleepers()
    assert [group.name for group in Group.objects.exclude(name="default")] == ["cleaned up"]


def test_a_stop_that_comes_too_late_leaves_the_result_and_the_next_task_alone(one_slot, tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    run, behind = one_slot.submit_all(untidy("wait_and_report", log, gate), python("noop"))
    (pid,) = one_slot.pids(log, 1)
    one_slot.until(lambda: run in one_slot.begun)
    executor = one_slot.executors["python"]

    def stop_with_the_result_unread():
        gate.touch()
        assert select.select([executor._handles[0]._reports._fd], [], [], 60)[0]
        executor.stop(run, "cancelled", "Stopped.", 600)

    one_slot.call(stop_with_the_result_unread)
    assert (one_slot.wait_for_result(run).outcome, one_slot.wait_for_result(run).result) == (
        "succeeded",
        str(pid),
    )
    assert one_slot.wait_for_result(behind).outcome == "succeeded"


def test_signals_to_the_whole_service_spare_a_task_but_not_what_it_starts(tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    with Driver(slots=1, warm=True) as driver:
        pid = driver.executors["python"]._handles[0].process.pid
        os.kill(pid, signal.SIGTERM)  # It is still starting.
        run = driver.submit(untidy("wait_and_report", log, gate))
        driver.pids(log, 1)
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGURG):
            os.kill(pid, number)
        gate.touch()
        assert driver.wait_for_result(run).result == str(pid)
        assert json.loads(driver.run(untidy("terminate_a_fork")).result) == [-signal.SIGTERM] * 2


def deploy(folder, version):
    (folder / "deployed.py").write_text(
        "import atexit, os\n"
        "from tests.sample_tasks import _append, _wait_for, task\n"
        f"atexit.register(_append, {str(folder / 'exits')!r}, {version!r})\n"
        "@task\n"
        "def version(log=None, gate=None):\n"
        "    if log:\n"
        "        _append(log, os.getpid())\n"
        "        _wait_for(gate)\n"
        f"    return {version!r}\n"
    )


@pytest.mark.slow
def test_a_reload_gives_new_code_to_new_tasks_and_every_process_exits_normally(tmp_path, monkeypatch):
    log, gate = tmp_path / "log", tmp_path / "gate"
    monkeypatch.syspath_prepend(tmp_path)
    deploy(tmp_path, "old")
    with Driver(slots=2) as driver:
        running = driver.submit(python("deployed.version", log, gate))
        driver.pids(log, 1)
        assert driver.run(python("deployed.version")).result == '"old"'
        deploy(tmp_path, "newer")
        driver.call(driver.executors.python.reload)
        assert driver.run(python("deployed.version")).result == '"newer"'
        gate.touch()
        assert driver.wait_for_result(running).result == '"old"'
        assert {result.result for result in driver.run_all(*[python("deployed.version")] * 5)} == {'"newer"'}
    assert lines(tmp_path / "exits").count("old") == 2
    assert "newer" in lines(tmp_path / "exits")
