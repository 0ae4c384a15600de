"""Someone who follows a page from top to bottom, in an empty folder.

No request may leave this machine. A page that names another host gets no scheduler and no worker, a job that
is made of a JSON block is never due, mail goes to a mailbox on loopback, and curl reaches only Tickbook.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from tests.acceptance.deploy.helpers import Api
from tests.acceptance.manual.pages import ROOT, first_column
from tests.support.programs import find, skip_missing

ADDRESS = "127.0.0.1:8000"
_ELSEWHERE = re.compile(r"https?://(?!127\.0\.0\.1:)")
_STARTS_A_LOOP = re.compile(r"\b(run_worker|run_scheduler|tickbook up|manage\.py up)\b")
_KEEP_VARIABLES = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"

# A failure leaves a file, since a pipe would hide the exit status.
_CURL = """#!/bin/sh
case "$*" in *http://{address}/*)
  {curl} -q --silent --show-error --fail-with-body --noproxy '*' --connect-to ::{address} "$@" && exit ;;
esac
echo "curl $*" >>{failures}
exit 22
"""


class Reader:
    def __init__(self, site, desk, blocks):
        """`desk` is a folder for what the reader would not have."""
        self.site, self.desk, self.blocks = site, desk, blocks
        self.address = None
        self.printed = ""
        self.jobs = []
        site.env |= {"HOME": str(site.folder), "PATH": _path(desk, Path(sys.executable).parent)}

    def start_tickbook(self, data_folder=None):
        """As in a clone after `make run`. A copy of a new `data_folder` spares the time of migrating."""
        if not {"sh", "json"} & {block.language for block in self.blocks}:
            return
        if data_folder:
            shutil.copytree(data_folder, self.site.folder / ".tickbook")
        for name, there in {".venv": sys.prefix, "manage.py": ROOT / "manage.py"}.items():
            (self.site.folder / name).symlink_to(there)
        modules = (block.file.removesuffix(".py").replace("/", ".") for block in self.blocks if block.file)
        self.site.env["TICKBOOK_TASK_MODULES"] = ",".join(modules)
        if self._names_another_host():
            self.address = self.site.web().removeprefix("http://")
        else:
            up = self.site.start("up", "--example", "--bind=127.0.0.1:0")
            up.wait_for_log("Started scheduler")
            self.address = re.search(r"Console: +http://(\S+)/admin/", up.log)[1]

    def start_project(self):
        """A new Django project with an app `shop`."""
        self.run("django-admin", "startproject", "mysite", ".")
        self.run("python", "manage.py", "startapp", "shop")
        self.write("settings.py", 'INSTALLED_APPS += ["shop"]\n')

    def follow(self):
        for block in self.blocks:
            print(f"--- {block}\n{block.text}")
            WAYS[block.language](self, block)

    def shell(self, block):
        assert not (self._names_another_host() and _STARTS_A_LOOP.search(block.text)), (
            f"{block} could execute a job that calls another host."
        )
        failures, variables = self.desk / "failures", self.desk / "variables"
        script = block.text
        if "curl" in script:
            curl = find("curl") or skip_missing("curl", "curl")
            wrapper = _CURL.format(curl=curl, address=self.address, failures=shlex.quote(str(failures)))
            (self.desk / "curl").write_text(wrapper)
            (self.desk / "curl").chmod(0o700)
            script = script.replace(ADDRESS, self.address)
        keep = shlex.join([sys.executable, "-c", _KEEP_VARIABLES, str(variables)])
        # -e passes over a failure before `&&`, so the last status is checked too.
        self.printed = self.run("sh", "-aeuc", f"{script}\ntest $? = 0\n{keep}")
        assert not failures.exists(), failures.read_text()
        self.site.env = json.loads(variables.read_text())

    def python(self, block):
        if block.file:
            compile(block.text, str(block), "exec")
            self.write(block.file, block.text)  # The page's test goes on to use it.
        elif block.text.startswith(">>>"):
            (self.desk / "session").write_text(block.text)
            self.run("python", "-m", "doctest", self.desk / "session")
        else:
            self.evaluate(block.text)

    def json(self, block):
        """A target, a job's alerts or a job. It must come back as it was sent."""
        value = json.loads(block.text)
        field = "target" if "type" in value else "alerts" if "on" in value else None
        job = {"name": str(block), "target": {"type": "command", "command": "true"}}
        job |= {field: value} if field else value
        job["starts_at" if {"cron", "every_seconds"} & set(job) else "run_at"] = "2999-01-01T00:00:00Z"
        self.jobs.append(stored := self.api("jobs/", "POST", **job))
        assert _within(job, stored), stored

    def settings(self, block):
        load_settings(self.site, re.sub(r"=\.\.\.$", f"={secrets.token_hex(32)}", block.text, flags=re.M))

    def output(self, block):
        """What the block before it printed, but for the instants, which depend on the day."""
        assert _timeless(self.printed) == _timeless(block.text)

    @cached_property
    def api(self):
        return Api(
            f"http://{self.address}", self.site.run("create_token", "reader", "--superuser").stdout.strip()
        )

    def write(self, name, text):
        file = self.site.folder / ("mysite" if "/" not in name else "") / name
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as opened:
            opened.write(f"\n{text}")

    def evaluate(self, code):
        return self.run("python", "manage.py", "shell", "--no-imports", "-c", code)

    def run(self, *argv):
        done = subprocess.run(
            argv,
            cwd=self.site.folder,
            env=self.site.env,
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
        print(done.stdout, done.stderr)
        assert done.returncode == 0, f"{argv} gave {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def _names_another_host(self):
        return any(_ELSEWHERE.search(block.text) for block in self.blocks)


WAYS = {
    "sh": Reader.shell,
    "python": Reader.python,
    "json": Reader.json,
    "ini": Reader.settings,
    "text": Reader.output,
}


def load_settings(site, text, **env):
    """As a `.env`. Only the settings module is imported, so the hosts that they name are never called."""
    assert set(re.findall(r"^(\w+)=", text, re.M)) <= set(first_column("docs/operations.md", "Settings"))
    (file := site.folder / "example.env").write_text(text)
    loading = [sys.executable, "-c", "import scheduler_project.settings"]
    process = site.spawn(loading, env={"TICKBOOK_ENV_FILE": file, "EMAIL_URL": None, **env})
    assert process.wait() == 0, process.log


def _path(*first):
    return os.pathsep.join([*map(str, first), os.environ["PATH"]])


def _within(sent, stored):
    if isinstance(sent, dict):
        return all(name in stored and _within(value, stored[name]) for name, value in sent.items())
    return sent == stored


def _timeless(text):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "TIME", text)
