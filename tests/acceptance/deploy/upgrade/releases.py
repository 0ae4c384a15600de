"""The releases that Tickbook upgrades from. To add one, give RELEASES one more line."""

import os
import subprocess
from dataclasses import dataclass

import pytest

from tests.acceptance.deploy.helpers import ROOT


@dataclass(frozen=True)
class Release:
    version: str
    commit: str
    # Values that are meant to read differently today: patterns for lines of `snapshots.differences`.
    changed: tuple[str, ...] = ()
    # Importing its crontabs again gives their jobs cron's environment, a user, and a name without arguments.
    import_updates_jobs: bool = False
    # Its sessions do not show whether their account has lost access meanwhile, so everyone logs in again.
    ends_logins: bool = False

    def unpack(self, folder):
        """Write the release's code to the folder. Skip the test if this checkout lacks that commit."""
        archive = subprocess.run(["sh", "-c", 'git archive "$0"', self.commit], cwd=ROOT, capture_output=True)
        if archive.returncode:
            reason = f"this checkout lacks the history of release {self.version} (git fetch --unshallow)"
            if os.environ.get("TEST_REQUIRE_ALL"):
                pytest.fail(f"{reason}: {archive.stderr.decode()}", pytrace=False)
            pytest.skip(reason)
        subprocess.run(["tar", "-x", "-f", "-"], input=archive.stdout, cwd=folder, check=True)
        return folder


# Credentials are hidden in the audit trail and in runs, and from viewers everywhere.
HIDDEN_CREDENTIALS = r"(\w+ jobs/plain/events|\w+ runs/|watcher ).* became '\*\*\*'$"

RELEASES = [
    Release(
        "0.1.0",
        "f03b9841ee07ec0f07d3b76491e3d17cfbe8d67f",
        changed=(HIDDEN_CREDENTIALS,),
        import_updates_jobs=True,
        ends_logins=True,
    ),
]
