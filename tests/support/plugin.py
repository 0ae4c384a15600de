"""The pytest plugin that chooses the database before Django starts, and selects the tests for it."""

import os
import signal
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.postgres import Cluster
from tests.support.programs import postgres_folder, skip_missing

ROOT = Path(__file__).resolve().parents[2]
_DATABASE_FIXTURES = {"db", "transactional_db", "live_server"}


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="use PostgreSQL instead of SQLite")
    parser.addoption(
        "--no-repeats", action="store_true", help="leave out what the other database's pass runs"
    )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config):
    cleanup = ExitStack()
    early_config.add_cleanup(cleanup.close)
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tickbook-test-"))
    # A shell's background job ignores Ctrl-C, and every process that a test starts would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in list(os.environ):
        if name.startswith("TICKBOOK_") or name in ("ALLOWED_HOSTS", "DEBUG"):
            del os.environ[name]
    os.environ.update(
        DATABASE_URL=f"sqlite:///{folder}/test.sqlite3",
        SECRET_KEY="only for tests",
        TICKBOOK_DATA_DIR=folder,
        TICKBOOK_ENV_FILE=os.devnull,
        TICKBOOK_TASK_MODULES="tests.sample_tasks",
        TICKBOOK_HTTP_ALLOW="127.0.0.0/8,::1/128",
        PYTHONPATH=str(ROOT),
    )
    if early_config.known_args_namespace.postgres and _have_postgres():
        # xdist's workers inherit the variable, and so share this server.
        if not os.environ.get("TEST_DATABASE_URL"):
            os.environ["TEST_DATABASE_URL"] = cleanup.enter_context(Cluster()).url()
        os.environ["DATABASE_URL"] = os.environ["TEST_DATABASE_URL"]
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "page" in item.fixturenames:
            item.add_marker("browser")
            item.add_marker("slow")
        if item.path.is_relative_to(ROOT / "tests/acceptance") and not item.get_closest_marker("quick"):
            item.add_marker("slow")
    if config.option.no_repeats:
        kept = {item for item in items if _this_pass(config) in _passes(item)}
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = [item for item in items if item in kept]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.config.option.postgres:
        if item.get_closest_marker("sqlite"):
            pytest.skip("runs without --postgres")
        if not _have_postgres():
            skip_missing("PostgreSQL", "postgresql")
    elif item.get_closest_marker("postgres"):
        pytest.skip("runs with --postgres")


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(str(report.longrepr[2]) for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        why = reason.removeprefix("Skipped: ")
        terminalreporter.write_line(f"Left out {count} test(s): {why}", yellow=True)


def _have_postgres():
    return bool(os.environ.get("TEST_DATABASE_URL") or postgres_folder())


def _this_pass(config):
    return "postgres" if config.option.postgres else "sqlite"


def _passes(item):
    """Return the databases on which the test runs under --no-repeats."""
    markers = {marker.name for marker in item.iter_markers()}
    if only := markers & {"sqlite", "postgres"}:
        return only
    starts_processes = "browser" in markers or "deployment" in item.fixturenames
    uses_database = "django_db" in markers or _DATABASE_FIXTURES & set(item.fixturenames)
    if "both_databases" in markers or (uses_database and not starts_processes):
        return {"sqlite", "postgres"}
    return {"sqlite"}
