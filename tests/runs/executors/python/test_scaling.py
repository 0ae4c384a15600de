"""When task processes are added, and when they go."""

import pytest

from runs.executors.python import call_queue, process_handle, scaling
from tests.support.executor_driver import Driver, alive, lines, python

pytestmark = pytest.mark.slow


def idle_pids(driver):
    return [handle.process.pid for handle in driver.executors.python._handles if handle.idle]


def test_one_process_is_kept_ready_beside_slow_tasks_and_goes_when_it_is_not_needed(monkeypatch, tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    monkeypatch.setattr(scaling, "IDLE_SECONDS", 0.2)
    with Driver(slots=2, reserve=6, warm=True) as driver:
        driver.submit_all(*[python("record_and_wait", log, gate)] * 5)
        driver.until(lambda: len(lines(log)) == 2)
        [spare] = driver.until(lambda: idle_pids(driver))
        pids = [handle.process.pid for handle in driver.executors.python._handles]
        assert len(pids) == 3
        assert int(driver.run(python("pid"), reserve=True).result) == spare
        assert len(lines(log)) == 2

        gate.touch()
        driver.until(lambda: len(driver.results) == 6 and sum(map(alive, pids)) <= 2)
        driver.until(lambda: len(idle_pids(driver)) == 2)


def test_a_burst_of_slow_tasks_leaves_the_spare_process_to_another_team(monkeypatch, tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    with Driver(slots=4, reserve=6, warm=True) as driver:
        driver.run(python("pid"))
        driver.until(lambda: len(idle_pids(driver)) == 2)
        _, spare = idle_pids(driver)
        with monkeypatch.context() as patched:
            patched.setattr(scaling, "_MAX_STARTING", 0)
            driver.submit_all(*[python("record_and_wait", log, gate)] * 3, team_id=2)
            driver.submit_all(python("record_and_wait", log, gate), team_id=2, reserve=True)
            driver.until(lambda: lines(log))
            assert int(driver.run(python("pid")).result) == spare
            assert len(lines(log)) == 1
        driver.until(lambda: len(lines(log)) == 4)


def test_a_reserve_task_shares_no_batch(monkeypatch):
    monkeypatch.setattr(call_queue, "BATCH_SECONDS", 600)
    monkeypatch.setattr(process_handle, "RECALL_SECONDS", 600)
    with Driver(slots=1, reserve=2) as driver:
        driver.run_all(*[python("noop")] * 400)
        slow, quick = driver.submit_all(python("sleep", 600), python("noop"), reserve=True)
        assert driver.wait_for_result(quick).outcome == "succeeded"
        assert slow not in driver.results
