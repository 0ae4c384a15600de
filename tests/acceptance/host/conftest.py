"""A copy of tests/host, migrated and running. `.ci/try-django-6` sets TEST_HOST_PYTHON."""

import json
import os
import shutil
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.deployment import Deployment
from tests.support.postgres import Cluster, free_port

PYTHON = os.environ.get("TEST_HOST_PYTHON") or sys.executable
PROJECT = Path(__file__).resolve().parents[2] / "host"
_OURS = ("TICKBOOK_", "DATABASE_URL", "SECRET_KEY", "DJANGO_SETTINGS_MODULE", "PYTHONPATH")
_PRELUDE = """
import json, time, django
django.setup()
from datetime import timedelta
import jobs
from shop import tasks

def finished(result):
    deadline = time.monotonic() + 50
    while not result.is_finished:
        assert time.monotonic() < deadline, result
        time.sleep(0.05)
        result.refresh()
    return result

def main():
{body}

print(json.dumps(main()))
"""


class Host(Deployment):
    def manage(self, *args):
        return self.spawn([PYTHON, "manage.py", *args])

    def output_of(self, *args, status=0):
        process = self.manage(*args)
        assert process.wait() == status, process.log
        return process.log

    def evaluate(self, code):
        """Return the code's value in a process of the project, with its staging settings."""
        script = _PRELUDE.format(body=textwrap.indent(textwrap.dedent(code), "    "))
        process = self.spawn([PYTHON, "-c", script], env={"DJANGO_SETTINGS_MODULE": "project.staging"})
        assert process.wait() == 0, process.log
        return json.loads(process.log.splitlines()[-1])

    def signals(self, result_id):
        heard = map(json.loads, (self.folder / "signals.jsonl").read_text().splitlines())
        return [each for each in heard if each["id"] == result_id]


@pytest.fixture(scope="module")
def project(request, tmp_path_factory):
    """Its files and a database, with no tables and no processes yet."""
    folder = shutil.copytree(PROJECT, tmp_path_factory.mktemp("host") / "shop")
    with ExitStack() as stack:
        postgres = request.config.option.postgres
        url = stack.enter_context(Cluster()).url() if postgres else f"sqlite:///{folder}/shop.sqlite3"
        env = {name: value for name, value in os.environ.items() if not name.startswith(_OURS)}
        host = Host(folder, tmp_path_factory.mktemp("logs"), {**env, "SHOP_DATABASE": url})
        stack.callback(host.end)
        yield host


@pytest.fixture(scope="module")
def host(project):
    project.output_of("makemigrations", "shop")
    project.output_of("migrate")
    project.url = f"http://127.0.0.1:{(port := free_port())}"
    project.manage("runserver", "--noreload", f"127.0.0.1:{port}")
    project.manage("run_scheduler")
    project.worker = project.manage("run_worker", "--settings=project.staging")
    return project
