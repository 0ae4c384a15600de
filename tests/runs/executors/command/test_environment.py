"""A command's time zone and PATH."""

import pytest

from jobs import operations
from jobs.management.lookups import shell_caller
from jobs.models import Job
from runs.executors.command import environment
from tests.support.executor_driver import command


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "UTC"])
@pytest.mark.slow
def test_a_command_gets_the_workers_tz_and_not_djangos(deployment, tmp_path, zone):
    noted = tmp_path / "zone"
    target = f"{{type: command, command: 'echo ${{TZ-None}} >{noted}'}}"
    deployment.run("sync_jobs", "-", "--set=s", input=f"[{{key: k, cron: '@yearly', target: {target}}}]")
    operations.run_now(shell_caller(), Job.objects.get().pk)
    deployment.run("run_worker", "--once", env={"TZ": zone})
    assert noted.read_text() == f"{zone}\n"


@pytest.mark.parametrize(
    ("release", "path"),
    [
        ("ID=debian", "/usr/bin:/bin"),
        ("ID=ubuntu\nID_LIKE=debian", "/bin:/snap/bin"),
        ('ID=linuxmint\nID_LIKE="ubuntu debian"', "/bin:/snap/bin"),
    ],
)
def test_only_ubuntus_cron_takes_path_from_etc_environment(driver, tmp_path, monkeypatch, release, path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/os-release").write_text(f"{release}\n")
    (tmp_path / "etc/environment").write_text('PATH="/bin:/snap/bin"\n')
    load = environment._load_pam_file
    monkeypatch.setattr(environment, "_load_pam_file", lambda file, env: load(f"{tmp_path}{file}", env))
    assert driver.run(command("echo $PATH", cron_env="debian")).output == f"{path}\n"
