"""The files in deploy/ name only what exists, and those with a checker pass it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from django.core.management import get_commands, load_command_class
from gunicorn.config import Config
from prometheus_client import generate_latest

from jobs.monitoring.prometheus import FleetCollector
from tests.acceptance.deploy.helpers import DEPLOY, ROOT, compose_service, pod
from tests.support.programs import find, skip_missing

CREDENTIALS = (".env", ".token")  # A user's own files, which git ignores.
FILES = sorted(file for file in DEPLOY.rglob("[!.]*") if file.is_file() and file.suffix not in CREDENTIALS)
TEXT = "\n".join(file.read_text() for file in FILES)


def command_lines():
    """Return each command that a file starts, from its program's name to the end of its arguments."""
    lines = re.findall(r"^ExecStart=/opt/tickbook/bin/(.*)", TEXT, re.MULTILINE)
    lines += re.findall(r"^(?:\S+ ){5}(\(.*)", (DEPLOY / "crontab").read_text(), re.MULTILINE)
    lines += map(" ".join, map(yaml.safe_load, re.findall(r"(?:command:|args:|CMD) (\[[^]]*\])", TEXT)))
    lines = [line.replace("tickbook-worker", "tickbook run_worker") for line in lines]
    found = (re.findall(r"\b(?:tickbook|gunicorn) [^;&)]*", line) for line in lines)
    return [shlex.split(command) for commands in found for command in commands]


def test_every_command_and_flag_exists():
    started = []
    for program, name, *flags in command_lines():
        if program == "gunicorn":
            Config().parser().parse_args(flags)
        else:
            load_command_class(get_commands()[name], name).create_parser(program, name).parse_args(flags)
        started.append(name)
    expected = {"up": 1, "migrate": 3, "scheduler_project.wsgi": 3, "run_scheduler": 4, "run_worker": 5}
    assert {name: started.count(name) for name in started} == expected


def test_every_setting_exists():
    readers = (ROOT / "scheduler_project").rglob("*.py")
    known = set(re.findall(r'"(TICKBOOK_\w+)"', "".join(file.read_text() for file in readers)))
    named = set(re.findall(r"TICKBOOK_\w+", TEXT))
    assert named
    assert named <= known


def test_nothing_kills_a_worker_that_waits_for_a_run():
    year = 365 * 86400
    assert pod("worker")["terminationGracePeriodSeconds"] >= year
    assert "terminationGracePeriodSeconds" not in pod("every-pod")  # A patch would override it.
    assert int(compose_service("worker")["stop_grace_period"].removesuffix("h")) * 3600 >= year
    for name in ("tickbook-worker@", "tickbook-root-worker@"):
        lines = set((DEPLOY / f"systemd/{name}.service").read_text().splitlines())
        assert lines >= {"TimeoutStopSec=infinity", "KillMode=process", "OOMPolicy=continue"}
        assert "Restart=on-failure" in lines  # A drained worker stays stopped.


def test_a_command_reaches_its_memory_limit_before_the_container_does():
    (worker,) = pod("worker")["containers"]
    env = {variable["name"]: variable["value"] for variable in worker["env"]}
    container_mb = int(worker["resources"]["limits"]["memory"].removesuffix("Gi")) * 1024
    assert 0 < int(env["TICKBOOK_COMMAND_MAX_MEMORY_MB"]) <= container_mb / 2


def test_gunicorn_keeps_idle_connections_for_longer_than_load_balancers_do():
    flags = [flags for program, _, *flags in command_lines() if program == "gunicorn"]
    assert all(Config().parser().parse_args(each).keepalive > 600 for each in flags)


def test_every_metric_and_label_exists(db):
    served = generate_latest(FleetCollector()).decode().splitlines()
    named = re.findall(r"(tickbook_\w+)(?:\{(.*?)\})?", (DEPLOY / "prometheus/rules.yml").read_text())
    assert named
    for name, label in named:
        assert any(re.match(rf"{name}[{{ ]", line) and label in line for line in served), (name, label)


def test_every_alert_is_tested_and_documented():
    def alerts(file):
        return set(re.findall(r"\bTickbook[A-Z]\w+", file.read_text()))

    rules = DEPLOY / "prometheus/rules.yml"
    documented = alerts(ROOT / "docs/reference/metrics.md")
    assert alerts(rules) == alerts(rules.with_suffix(".test.yml")) == documented


@pytest.mark.parametrize(
    ("package", "command"),
    [
        ("prometheus", "promtool test rules prometheus/rules.test.yml"),
        ("prometheus", "promtool check config --syntax-only prometheus/prometheus.yml"),
        ("cron", "crontab -n crontab"),
    ],
)
def test_each_file_passes_its_own_validator(package, command):
    name, *arguments = command.split()
    if name == "crontab" and not Path("/etc/debian_version").exists():
        skip_missing("Debian's crontab", package)  # In other implementations, -n has another meaning.
    program = find(name) or skip_missing(name, package)
    done = subprocess.run([program, *arguments], cwd=DEPLOY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_systemd_analyze_reports_no_warning_for_the_units(tmp_path):
    analyze = find("systemd-analyze") or skip_missing("systemd-analyze", "systemd")
    for unit in (DEPLOY / "systemd").glob("*.service"):
        installed = unit.read_text().replace("/opt/tickbook/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(installed)
    done = subprocess.run([analyze, "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "tickbook" not in done.stderr  # An unknown key is only a warning.
