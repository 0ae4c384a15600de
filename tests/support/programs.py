"""Programs that some tests need, and what happens where one is missing."""

import os
import shutil
from pathlib import Path

import pytest


def leave_out(program, package):
    """Skips the test, or fails it where everything must run."""
    reason = f"{program} is not installed (on Debian: apt-get install {package})"
    if os.environ.get("TEST_REQUIRE_ALL"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def find(*names):
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin"])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def postgres_folder():
    """Where the server's programs are, or None. Debian keeps them off PATH."""
    if initdb := find("initdb"):
        return Path(initdb).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((initdb.parent for initdb in found), key=lambda bin: float(bin.parent.name), default=None)
