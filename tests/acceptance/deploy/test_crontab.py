import subprocess
import sys
from pathlib import Path

import pytest

from runs.db import clock
from runs.models import Process, Run
from tests.acceptance.deploy.helpers import DEPLOY
from tests.support.fleet import create


@pytest.mark.both_databases
def test_the_line_fires_and_executes_with_only_what_cron_gives_it(deployment, tmp_path):
    # No line sets a variable, which BusyBox's cron would drop.
    (entry,) = (line for line in (DEPLOY / "crontab").read_text().splitlines() if line[:1].strip("#"))
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    (tmp_path / "tickbook.env").write_text(f"DATABASE_URL={deployment.env['DATABASE_URL']}\n")
    (tmp_path / "logger").write_text("#!/bin/sh\ncat\n")
    (tmp_path / "logger").chmod(0o755)
    create({"type": "command", "command": "true"}, run_at=clock.now(), queue="backups")

    assert "%" not in entry  # which cron would take for a line break
    command = entry.removeprefix("* * * * * ").replace("/etc/", f"{tmp_path}/")
    command = command.replace("/opt/tickbook/bin", str(Path(sys.executable).parent))
    done = subprocess.run(["/bin/sh", "-c", command], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert [run.status for run in Run.objects.all()] == ["succeeded"], done.stdout + done.stderr
    assert Process.objects.filter(stopped=False).count() == 2  # They are expected again in a minute.
