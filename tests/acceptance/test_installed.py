"""The `tickbook` command, far from the checkout. `.ci/try-install` points this at a wheel's."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.support.deployment import get
from tests.support.waiting import wait_for

pytestmark = pytest.mark.quick

TICKBOOK = os.environ.get("TEST_INSTALLED_COMMAND") or Path(sys.executable).with_name("tickbook")

TASKS = """
from pathlib import Path
from django_tasks import task

@task()
def greet():
    Path(__file__).with_name("greeted").touch()
"""
USE_THE_TASK = """
from jobs.models import Job
target = '{"type": "python", "task": "chores.greet", "args": [], "kwargs": {}}'
Job.objects.update(kind="python", target_json=target)
"""


def test_the_installed_command_serves_pages_and_runs_the_tasks_of_the_working_directory(fresh_install):
    (fresh_install.folder / "chores.py").write_text(TASKS)
    (fresh_install.folder / ".env").write_text("TICKBOOK_TASK_MODULES=chores\nTICKBOOK_BIND=127.0.0.1:0\n")
    for name in ("jobs.py", "runs.py", "gunicorn.conf.py"):
        (fresh_install.folder / name).write_text("raise SystemExit('This file belongs to another project.')")

    up = fresh_install.spawn([TICKBOOK, "up", "--example"])
    up.wait_for_log("Started worker 1")
    url = re.search(r"Console: +(\S+)/admin/", up.log)[1]
    assert fresh_install.spawn([TICKBOOK, "shell", "-c", USE_THE_TASK]).wait() == 0

    status, page = get(f"{url}/no-such-page")
    assert (status, "Tickbook has no page" in page) == (404, True)
    stylesheet = re.search(r'href="(/static/[^"]+)"', get(url)[1])[1]
    assert get(url + stylesheet)[0] == 200
    wait_for((fresh_install.folder / "greeted").exists, timeout=60)

    up.signal(signal.SIGTERM)
    assert up.wait() == 0
    assert "starting it again" not in up.log
