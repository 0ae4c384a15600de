import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from runs.executors.processes.guardian import Guardian
from tests.support.executor_driver import Driver, alive, command, lines, python
from tests.support.waiting import wait_for


@contextmanager
def doomed_worker(pids, mode):
    argv = [sys.executable, "-m", "tests.runs.executors.processes.doomed_worker", pids, mode]
    with subprocess.Popen(argv, start_new_session=True, stdout=subprocess.PIPE, text=True) as worker:
        try:
            yield worker
        finally:
            worker.kill()


@pytest.mark.slow
def test_signals_to_the_workers_group_end_nothing_but_its_death_ends_everything(tmp_path):
    pids = tmp_path / "pids"
    with doomed_worker(pids, "late") as worker:
        wait_for(lambda: len(lines(pids)) == 5)
        os.killpg(worker.pid, signal.SIGINT)
        os.killpg(worker.pid, signal.SIGTERM)
        (tmp_path / "ask").write_text("?")
        assert worker.stdout.readline() + worker.stdout.readline() == "alive\n 1\n"
        assert all(map(alive, lines(pids)))
        os.killpg(worker.pid, signal.SIGKILL)
        wait_for(lambda: not any(map(alive, lines(pids))))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_process_started_in_the_workers_last_instant_is_found(tmp_path):
    with doomed_worker(tmp_path / "pids", "early") as worker:
        assert worker.wait(60) == -signal.SIGKILL
    [pid] = lines(tmp_path / "pids")
    wait_for(lambda: not alive(pid))


def test_the_guardian_survives_signals_that_are_sent_to_a_whole_service(driver):
    process = driver.executors._guardian._process
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        os.kill(process.pid, number)
    driver.executors._guardian.close()
    assert process.returncode == 0


def test_a_killed_guardian_is_replaced_and_told_what_is_running(driver, tmp_path):
    run = driver.submit(command("echo $$ >pids; exec sleep 600", cwd=str(tmp_path)))
    driver.pids(tmp_path / "pids", 1)
    guardian = driver.executors._guardian
    first = guardian._process
    os.kill(first.pid, signal.SIGKILL)
    driver.until(lambda: guardian._process is not first)
    guardian.close()
    assert "SIGKILL" in driver.wait_for_result(run).error


def test_a_child_without_a_tag_gets_sigterm_twice_and_a_forgotten_one_nothing():
    script = "trap \"echo first; trap 'echo second; exit' TERM\" TERM; echo ready; "
    script += "while :; do sleep 0.05; done"
    guardian = Guardian()
    with (
        subprocess.Popen(script, shell=True, start_new_session=True, stdout=subprocess.PIPE) as service,
        subprocess.Popen(["sleep", "600"], start_new_session=True) as forgotten,
        ThreadPoolExecutor() as pool,
    ):
        try:
            assert service.stdout.readline() == b"ready\n"
            pool.submit(service.wait)  # The guardian waits for the group, which a zombie keeps alive.
            guardian.start()
            guardian.watch(service.pid)
            guardian.watch(forgotten.pid)
            guardian.forget(forgotten.pid)
            guardian.close()
            assert service.stdout.read() == b"first\nsecond\n"
            assert forgotten.poll() is None
        finally:
            service.kill()
            forgotten.kill()


def test_closing_interrupts_all_work_and_leaves_no_process(tmp_path):
    pids = tmp_path / "pids"
    with Driver(slots=1) as driver:
        shell = command(f"trap '' TERM; echo $$ >>{pids}; sleep 600")
        driver.submit_all(shell, command("true"), python("hang_with_subprocess", pids), python("noop"))
        started = [*driver.pids(pids, 3), driver.executors._guardian._process.pid]
    assert [result.outcome for result in driver.results.values()] == ["interrupted"] * 4
    wait_for(lambda: not any(map(alive, started)))
