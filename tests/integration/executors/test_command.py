import os
import pwd
import tracemalloc

import pytest

from runs.executors import command as command_module
from tests.integration.executors.driver import Driver, alive, command
from tests.support.programs import find, leave_out


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(command_module, "LINGER_SECONDS", 0.1)


def test_output_and_exit_code(driver):
    good, bad = driver.run_all(command("echo out; echo err >&2"), command(r"printf 'a\000\377'; exit 3"))
    assert (good.outcome, good.exit_code, good.output, good.error) == ("succeeded", 0, "out\nerr\n", "")
    assert (bad.outcome, bad.exit_code, bad.output) == ("failed", 3, "a\ufffd\ufffd")
    assert bad.error == "The command exited with code 3."


def test_a_list_has_no_shell_and_a_string_has_the_one_named(driver):
    assert driver.run(command(["echo", "$HOME; *"])).output == "$HOME; *\n"
    assert driver.run(command("words", env={"SHELL": "echo"})).output == "-c words\n"


def test_the_environment_is_minimal(driver):
    assert "SECRET_KEY" in os.environ
    output = driver.run(command(["env"], env={"MINE": "a=b"})).output
    env = dict(line.split("=", 1) for line in output.splitlines())
    assert {name: value for name, value in env.items() if name not in command_module.INHERITED} == {
        "MINE": "a=b",
        "SHELL": "/bin/sh",
        "TICKBOOK_IDEMPOTENCY_KEY": "key-1",
        "TICKBOOK_RUN_ID": "1",
        "TICKBOOK_JOB_ID": "7",
        "TICKBOOK_SCHEDULED_FOR": "2027-03-14T07:30:00Z",
        "TICKBOOK_ATTEMPT": "2",
    }


def test_a_command_knows_its_account_even_if_the_worker_was_not_told(driver, monkeypatch):
    for name in ("HOME", "LOGNAME", "USER"):
        monkeypatch.delenv(name, raising=False)
    account = pwd.getpwuid(os.getuid())
    output = driver.run(command("echo $HOME $LOGNAME $USER")).output
    assert output.split() == [account.pw_dir, account.pw_name, account.pw_name]


def test_the_working_directory_is_cwd_or_home_or_the_root(driver, tmp_path):
    assert driver.run(command(["pwd"], cwd=str(tmp_path))).output == f"{tmp_path}\n"
    assert driver.run(command(["pwd"], env={"HOME": str(tmp_path)})).output == f"{tmp_path}\n"
    assert driver.run(command(["pwd"], env={"HOME": str(tmp_path / "none")})).output == "/\n"


def test_what_cannot_start_says_why_and_leaks_nothing(driver, tmp_path):
    missing = str(tmp_path / "missing")
    descriptors = len(os.listdir("/dev/fd"))
    no_folder, no_program = driver.run_all(command("true", cwd=missing), command([missing]))
    assert no_folder.error == f"The working directory {missing} cannot be used: No such file or directory."
    assert no_program.error == f"The program {missing} could not be started: No such file or directory."
    assert len(os.listdir("/dev/fd")) <= descriptors


@pytest.mark.parametrize(
    ("text", "output"), [("wc -c", "1000000"), ("cat", "left out"), ("echo deaf", "deaf")]
)
def test_a_large_stdin_never_deadlocks(driver, text, output):
    ending = driver.run(command(text, stdin="x" * 1_000_000))
    assert ending.outcome == "succeeded"
    assert output in ending.output


def test_no_stdin_reads_as_empty(driver):
    assert driver.run(command("cat")).outcome == "succeeded"


def test_death_by_signal_is_explained(driver):
    ending = driver.run(command("kill -TERM $$"))
    assert (ending.outcome, ending.exit_code) == ("failed", -15)
    assert "killed by SIGTERM" in ending.error


def test_a_stop_sends_term_first_and_the_first_stop_counts(driver, tmp_path):
    text = "trap 'echo tidying; exit 0' TERM; echo $$ >pids; while :; do sleep 0.05; done"
    run = driver.submit(command(text, cwd=str(tmp_path)))
    driver.pids(tmp_path / "pids", 1)
    driver.stop(run)
    driver.stop(run, "cancelled")
    ending = driver.ending(run)
    assert (ending.outcome, ending.error) == ("timed_out", "Stopped.")
    assert "tidying" in ending.output


def test_a_stop_leaves_no_descendant(driver, tmp_path, monkeypatch):
    find("setsid") or leave_out("setsid", "util-linux")
    monkeypatch.setattr(command_module, "TERM_SECONDS", 0.2)
    (tmp_path / "stubborn").write_text("trap '' TERM; echo $$ >>pids; exec sleep 600")
    text = "echo $$ >>pids; sh stubborn & (timeout 600 sh stubborn &); setsid sh stubborn & wait"
    run = driver.submit(command(text, cwd=str(tmp_path)))
    pids = driver.pids(tmp_path / "pids", 4)
    driver.stop(run)
    assert driver.ending(run).outcome == "timed_out"
    driver.until(lambda: not any(map(alive, pids)))


def test_a_background_child_does_not_hold_the_slot(monkeypatch):
    monkeypatch.setattr(command_module, "LINGER_SECONDS", 600)
    with Driver(slots=1) as driver:
        first, second = driver.run_all(command("sleep 600 & echo $!"), command("true"))
        assert first.outcome == second.outcome == "succeeded"
        assert alive(int(first.output))


def test_a_background_child_is_ended_after_its_command(driver):
    pid = int(driver.run(command("sleep 600 & echo $!")).output)
    driver.until(lambda: not alive(pid))


def test_a_gigabyte_of_output_keeps_memory_flat(driver):
    tracemalloc.start()
    try:
        ending = driver.run(command("echo first; head -c 1000000000 /dev/zero; echo last"))
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()
    assert ending.output.startswith("first\n")
    assert ending.output.endswith("last\n")
    assert f"{10**9 + 11 - 65536:,} bytes left out" in ending.output


def test_an_endless_flood_starves_no_other_run(driver):
    flood, neighbour = driver.submit_all(command(["yes"]), command("echo hello"))
    assert driver.ending(neighbour).output == "hello\n"
    driver.stop(flood)
    assert driver.ending(flood).outcome == "timed_out"
