"""Arguments, results, output and failures of a single task."""

import json

import pytest
from django.db import connections

from tests.support.executor_driver import Driver, alive, lines, python


@pytest.fixture(scope="module")
def shared():
    with Driver(slots=1, warm=True) as driver:
        yield driver


def run_between_neighbours(driver, target):
    """Return the target's result, after checking that its neighbours in the batch are unharmed."""
    driver.run_all(*[python("say", "warming up")] * 30)
    before, result, after = driver.run_all(python("say", "before"), target, python("say", "after"))
    assert (before.outcome, before.output, before.result) == ("succeeded", "before\n", '"before"')
    assert (after.outcome, after.output, after.result) == ("succeeded", "after\n", '"after"')
    return result


def test_arguments_and_results(shared):
    assert json.loads(shared.run(python("echo", 1, "é", a=[None])).result) == {
        "args": [1, "é"],
        "kwargs": {"a": [None]},
    }
    result = shared.run(python("noop"))
    assert (result.outcome, result.result, result.output, result.error) == ("succeeded", None, "", "")


def test_large_arguments_and_results_pass_whole(shared):
    text = "é" * 400_000
    assert json.loads(run_between_neighbours(shared, python("echo", text)).result)["args"] == [text]


def test_runs_do_not_share_their_arguments(shared):
    assert {result.result for result in shared.run_all(*[python("append_to", [])] * 20)} == {'["mine"]'}


def test_a_task_knows_its_run(shared, tmp_path):
    run = shared.submit(python("record", tmp_path / "log"))
    shared.wait_for_result(run)
    assert json.loads(lines(tmp_path / "log")[0]).items() >= {
        ("idempotency_key", f"key-{run}"),
        ("run_id", run),
        ("job_id", 7),
        ("scheduled_for", "2027-03-14T07:30:00+00:00"),
        ("attempt", 2),
    }


def test_a_thread_that_a_task_starts_knows_the_run(shared):
    for run in shared.submit_all(*[python("run_id_in_a_thread")] * 2):
        assert shared.wait_for_result(run).result == str(run)


def test_async_tasks_and_the_frameworks_context(shared):
    first, second = shared.submit_all(python("async_echo", 1), python("with_context", 5))
    assert json.loads(shared.wait_for_result(first).result) == {"value": 1, "run_id": first}
    assert json.loads(shared.wait_for_result(second).result) == {
        "attempt": 2,
        "id": f"{second}-key-{second}",
        "value": 5,
    }


def test_a_task_has_the_workers_environment(shared):
    assert shared.run(python("getenv", "TICKBOOK_TASK_MODULES")).result == '"tests.sample_tasks"'


def test_every_kind_of_output_is_captured(shared):
    output = run_between_neighbours(shared, python("every_stream")).output
    assert output.startswith("print\nstderr\n")
    assert output.endswith("logging\nprintfsubprocess\n\ufffd\ufffd")


def test_long_output_keeps_its_ends(shared):
    output = run_between_neighbours(shared, python("noisy", 64)).output
    assert output.startswith("first\n")
    assert output.endswith("\nlast\n")
    assert f"{64 * 2**20 + 12 - 65536:,} bytes left out" in output


def test_a_traceback_is_the_error_and_is_bounded(shared):
    result = run_between_neighbours(shared, python("fail", "x" * 100_000 + "end"))
    assert result.outcome == "failed"
    assert result.error.startswith("Traceback")
    assert "ValueError: xxx" in result.error
    assert result.error.endswith("xend")
    assert len(result.error) < 17_000


@pytest.mark.parametrize(
    ("target", "why"),
    [
        (python("noop", 1), "takes 0 positional arguments"),
        (python("undeclared"), "is not a task"),
        (python("absent"), "no task named absent"),
        (python("os.getpid"), "TICKBOOK_TASK_MODULES"),
        (python("sys_exit", 0), "sys.exit(0)"),
        (python("not_json", "object"), "cannot be stored as JSON"),
        (python("not_json", "nan"), "cannot be stored as JSON"),
        (python("not_json", "loop"), "cannot be stored as JSON"),
        (python("not_json", "nul"), "NUL"),
        (python("not_json", "surrogate"), "surrogate"),
        (python("large_result", 2**20), "the limit is 1,048,576"),
    ],
)
def test_a_mistake_fails_only_itself_and_keeps_the_process(shared, target, why):
    pid = shared.run(python("pid")).result
    result = run_between_neighbours(shared, target)
    assert (result.outcome, result.result) == ("failed", None)
    assert why in result.error
    # A task that returned has done its work, and would do it again.
    assert result.retryable == ("The task ran" not in result.error)
    assert shared.run(python("pid")).result == pid


@pytest.mark.parametrize(
    ("target", "why", "output"),
    [
        (python("hard_exit", 0), "exited with code 0", "leaving"),
        (python("segfault"), "SIGSEGV", "in segfault"),
    ],
)
def test_a_crash_fails_only_itself(shared, target, why, output):
    result = run_between_neighbours(shared, target)
    assert result.outcome == "failed"
    assert why in result.error
    assert output in result.output


def test_a_fork_that_returns_reports_no_result(shared):
    assert run_between_neighbours(shared, python("fork_and_return")).result == '"parent"'


def test_closing_standard_output_harms_no_later_task(shared):
    assert run_between_neighbours(shared, python("close_stdout")).outcome == "succeeded"


def test_an_open_transaction_is_not_passed_on(one_slot, tmp_path, monkeypatch):
    (tmp_path / "empty.sqlite3").touch()
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/empty.sqlite3")
    monkeypatch.setitem(connections.settings["default"], "NAME", tmp_path / "empty.sqlite3")
    results = one_slot.run_all(python("query", True), python("query"), python("query"))
    assert [(result.result, result.error) for result in results] == [("false", "")] * 3


def test_a_stop_ends_the_tasks_subprocesses(shared, tmp_path):
    run = shared.submit(python("hang_with_subprocess", tmp_path / "pids"))
    pids = shared.pids(tmp_path / "pids", 2)
    shared.stop(run)
    assert shared.wait_for_result(run).outcome == "timed_out"
    shared.until(lambda: not any(map(alive, pids)))


def test_a_module_that_fails_or_hangs_at_import_harms_only_its_tasks(
    one_slot, settings, tmp_path, monkeypatch
):
    (tmp_path / "broken.py").write_text("import a_library_that_is_missing")
    (tmp_path / "hanging.py").write_text("import time; time.sleep(600)")
    monkeypatch.syspath_prepend(tmp_path)
    settings.TICKBOOK_TASK_MODULES = ["broken", "hanging", "tests.sample_tasks"]

    broken, hanging, sound = one_slot.submit_all(python("broken.go"), python("hanging.go"), python("noop"))
    assert "could not be imported" in one_slot.wait_for_result(broken).error
    assert "a_library_that_is_missing" in one_slot.wait_for_result(broken).error
    one_slot.until(lambda: hanging in one_slot.begun)
    one_slot.stop(hanging)
    assert one_slot.wait_for_result(hanging).outcome == "timed_out"
    assert one_slot.wait_for_result(sound).outcome == "succeeded"


def test_a_missing_task_is_distinguished_from_a_broken_one(one_slot, settings, tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("import a_library_that_is_missing")
    monkeypatch.syspath_prepend(tmp_path)
    settings.TICKBOOK_TASK_MODULES = ["broken", "absent", "absent.chores", "tests.sample_tasks"]
    missing = ["tests.sample_tasks.new", "absent.go", "absent.chores.go", "runs.tasks.go", "new_app.tasks.go"]
    broken = ["broken.go", "tests.sample_tasks.undeclared", "tests.sample_tasks.fail"]
    results = dict(zip(missing + broken, one_slot.run_all(*map(python, missing + broken)), strict=True))
    assert {result.outcome for result in results.values()} == {"failed"}
    assert [path for path, result in results.items() if result.task_missing] == missing
