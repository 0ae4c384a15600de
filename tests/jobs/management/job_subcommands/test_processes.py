"""The command as a process: exit statuses, signals and pipes."""

import os
import signal
import subprocess

import pytest

from jobs import operations
from jobs.management.lookups import shell_caller
from runs.models import Run
from tests.support.deployment import MANAGE, refusal


def command_job(key, command):
    target = {"type": "command", "command": command}
    operations.create(shell_caller(), {"key": key, "cron": "0 0 29 2 *", "target": target, "max_attempts": 1})


@pytest.mark.slow
def test_wait_gives_the_runs_output_and_exit_status(deployment):
    command_job("good", r"printf 'one\ttwo\r\n\033[2J'")
    command_job("bad", "echo partial; exit 7")
    command_job("killed", ["sh", "-c", "kill -TERM $$"])
    deployment.start("run_worker")
    assert deployment.run("job", "run", "good", "--wait").stdout == "one\ttwo\n\\x1b[2J\n"
    bad = deployment.run("job", "run", "bad", "--wait", check=False)
    assert (bad.returncode, bad.stdout) == (7, "partial\n")
    assert "will not be retried" in bad.stderr.splitlines()[-1]
    assert deployment.run("job", "run", "killed", "--wait", "--json", check=False).returncode == 143


@pytest.mark.slow
def test_wait_explains_a_delay_and_can_be_interrupted(deployment):
    command_job("unserved", "true")
    assert deployment.run("job", "run", "unserved", "--wait", "--timeout", 1, check=False).returncode == 124
    waiter = deployment.start("job", "run", "unserved", "--wait")
    waiter.wait_for_log("No live worker serves the queue default")
    waiter.signal(signal.SIGINT)
    assert waiter.wait() == 130
    assert "Traceback" not in waiter.log
    assert Run.objects.filter(status="waiting").count() == 2


def test_a_closed_pipe_exits_without_an_error_message(deployment):
    command_job("any", "true")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        done = subprocess.run(
            [*MANAGE, "job", "list"], stdout=pipe, stderr=subprocess.PIPE, env=deployment.env, timeout=60
        )
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


def test_only_a_cron_expression_needs_no_database(fresh_install):
    done = fresh_install.run("job", "next", "--cron", "@daily", "--after", "2027-01-01T00:00", "--count", 1)
    assert "2027-01-02T00:00:00Z" in done.stdout
    assert ".tickbook" in refusal(fresh_install.run("job", "list", check=False))
    assert "--status" in refusal(fresh_install.run("job", "list", "--status", "odd", check=False))
