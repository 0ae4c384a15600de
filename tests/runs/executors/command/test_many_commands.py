import errno
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from runs.executors.command import settling
from runs.executors.processes import table
from tests.support.executor_driver import Driver, alive, command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def test_a_command_settles_when_it_waits_or_has_computed_for_long(driver, monkeypatch):
    monkeypatch.setattr(settling, "MAX_SETTLING_SECONDS", 600)
    count_settled = driver.executors.command.settling.count_settled
    busy, waiting = driver.submit_all(command("while :; do :; done"), command("sleep 600"))
    driver.until(count_settled)
    driver.stop(waiting)
    driver.wait_for_result(waiting)
    assert count_settled() == 0
    monkeypatch.setattr(settling, "MAX_SETTLING_SECONDS", 0)
    assert driver.until(count_settled) == 1
    assert busy not in driver.results


def test_a_command_that_has_settled_is_killed_before_the_worker_if_memory_runs_out(driver, tmp_path):
    driver.submit(command("sleep 600 & echo $! >pids; wait", cwd=str(tmp_path)))
    [pid] = driver.pids(tmp_path / "pids", 1)
    driver.until(driver.executors.command.settling.count_settled)
    own, its = (int(Path(f"/proc/{name}/oom_score_adj").read_text()) for name in ("self", pid))
    assert its == min(1000, own + settling.OOM_SCORE_RAISE)


def test_a_stop_spares_a_stranger_that_has_the_id_of_a_session_from_the_commands_start(
    driver, monkeypatch, tmp_path
):
    run_id = driver.submit(command("echo $$ >pids; exec sleep 600", cwd=str(tmp_path)))
    [pid] = driver.pids(tmp_path / "pids", 1)
    read = table.living_processes
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        # At first that id seems to be a child's.
        with monkeypatch.context() as patch:
            patch.setattr(
                table,
                "living_processes",
                lambda: [each._replace(parent=pid) if each.pid == stranger.pid else each for each in read()],
            )
            driver.until(driver.executors.command.settling.count_settled)
        driver.stop(run_id)
        driver.wait_for_result(run_id)
        assert stranger.poll() is None


def test_a_worker_that_can_open_no_more_files_goes_on_and_stops_commands(driver, monkeypatch, tmp_path):
    run_id = driver.submit(command("echo $$ >pids; exec sleep 600", cwd=str(tmp_path)))
    [pid] = driver.pids(tmp_path / "pids", 1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", Mock(side_effect=OSError(errno.EMFILE, "Too many open files")))
        driver.until(driver.executors.command.settling.count_settled)
        driver.stop(run_id)
        driver.wait_for_result(run_id)
    assert not alive(pid)


def test_a_reserve_command_does_not_wait_for_a_burst_to_start():
    with Driver(slots=100, reserve=1) as driver:
        driver.submit_all(*[command("sleep 600")] * 100)
        quiet = driver.submit(command("true"), reserve=True)
        driver.wait_for_result(quiet)
        assert list(driver.begun).index(quiet) < 10


def test_commands_that_are_stopped_together_share_the_readings_of_proc(tmp_path, monkeypatch):
    readings, read = [], table.living_processes
    with Driver(slots=100) as driver:
        driver.submit_all(*[command("echo $$ >>pids; exec sleep 600", cwd=str(tmp_path))] * 100)
        pids = driver.pids(tmp_path / "pids", 100)
        monkeypatch.setattr(table, "living_processes", lambda: readings.append(1) or read())
    assert not any(map(alive, pids))
    assert len(readings) < 50
