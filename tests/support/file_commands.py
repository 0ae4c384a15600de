"""The `shell` fixture, which calls import_crontab, sync_jobs and export_jobs in the test's process."""

import io
from textwrap import dedent
from typing import NamedTuple

import pytest
from django.core.management import CommandError, call_command

from runs.db import clock


class Output(NamedTuple):
    out: str
    err: str


class Shell:
    """Each method returns the command's Output or, with `fails=True`, its error text."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, *args, fails=False):
        out, err = io.StringIO(), io.StringIO()
        if not fails:
            call_command(*map(str, args), stdout=out, stderr=err)
            return Output(out.getvalue(), err.getvalue())
        with pytest.raises(CommandError) as raised:
            call_command(*map(str, args), stdout=out, stderr=err)
        assert not out.getvalue()
        return (err.getvalue() + str(raised.value)).replace(f"{self.folder}/", "")

    def file(self, name, content):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return path

    def sync(self, content, *flags, set="shop", fails=False):
        return self.run("sync_jobs", self.file("jobs.yaml", content), "--set", set, *flags, fails=fails)

    def crontab(self, content, *flags, set="web1", fails=False):
        return self.run("import_crontab", self.file("crontab", content), "--set", set, *flags, fails=fails)

    def export(self, *flags):
        return self.run("export_jobs", *flags).out


@pytest.fixture
def shell(world, tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: world.now)
    monkeypatch.setattr("runs.db.availability._lacks_migrations", lambda: False)  # This check is slow.
    monkeypatch.setattr("jobs.importers.crontab.options.machine_zone", lambda: "UTC")
    monkeypatch.setattr("jobs.importers.crontab.options.own_account", lambda: None)
    return Shell(tmp_path)
