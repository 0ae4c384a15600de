"""Programs that some tests need, and what happens where one is missing."""

import os
import shutil
from pathlib import Path

import pytest


def skip_missing(program, package):
    """Skip the test, or fail it if TEST_REQUIRE_ALL is set."""
    reason = f"{program} is not installed (on Debian: apt-get install {package})"
    if os.environ.get("TEST_REQUIRE_ALL"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def find(*names):
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin"])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def postgres_folder():
    """Return the directory of PostgreSQL's programs, or None. Debian keeps them off PATH."""
    if initdb := find("initdb"):
        return Path(initdb).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((initdb.parent for initdb in found), key=lambda bin: float(bin.parent.name), default=None)
