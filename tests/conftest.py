import os
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from django.contrib import admin
from django.db import connection, connections

from tests.support.deployment import Deployment
from tests.support.postgres import Cluster
from tests.support.programs import find, skip_missing
from tests.support.stepping import World


@pytest.fixture(scope="session", autouse=True)
def _admin_pages():
    admin.autodiscover()


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup):
    """Point every process that a test starts at the test database."""
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        os.environ["DATABASE_URL"] = f"sqlite:///{name}"
    else:
        url = urlsplit(os.environ["DATABASE_URL"])
        os.environ["DATABASE_URL"] = (
            f"{url.scheme}://{url.netloc}/{name}{'?' if url.query else ''}{url.query}"
        )


@pytest.fixture
def deployment(transactional_db, tmp_path_factory):
    """Real processes on the database that the test's own ORM calls use."""
    yield from _deploy(tmp_path_factory, {**os.environ})


@pytest.fixture
def fresh_install(tmp_path_factory):
    """Real processes in an empty directory, with no settings and no database yet."""
    ours = ("TICKBOOK_", "DATABASE_URL", "SECRET_KEY", "DJANGO_SETTINGS_MODULE", "PYTHONPATH")
    yield from _deploy(tmp_path_factory, {k: v for k, v in os.environ.items() if not k.startswith(ours)})


def _deploy(tmp_path_factory, env):
    deployment = Deployment(tmp_path_factory.mktemp("cwd"), tmp_path_factory.mktemp("logs"), env)
    yield deployment
    deployment.end()


@pytest.fixture
def cluster():
    """A PostgreSQL server of the test's own, to stop and start."""
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def page(live_server, transactional_db, monkeypatch):
    """A Playwright page whose relative addresses go to `live_server`."""
    from playwright.sync_api import sync_playwright  # Slow to import, and few tests need it.

    chromium = find("chromium", "chromium-browser", "google-chrome") or skip_missing("Chromium", "chromium")
    # Playwright keeps an event loop running in this thread. That makes Django refuse queries and breaks
    # asyncio.run(), so it lasts for one test only.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser.new_page(base_url=live_server.url)
        browser.close()
        connections.close_all()  # Under a running loop Django opens connections of their own.


@pytest.fixture
def world(db, settings):
    settings.TICKBOOK_CATCHUP_PER_SECOND = 0
    return World()


@pytest.fixture
def unused_tables(db):
    """For a test of query plans. The dead rows that earlier tests leave in an index change its cost."""
    if connection.vendor == "postgresql":
        tables = [name for name in connection.introspection.table_names() if name.startswith("tickbook_")]
        with connection.cursor() as cursor:
            cursor.execute(f"TRUNCATE {', '.join(tables)} RESTART IDENTITY")


@pytest.fixture
def queries(db):
    """`with queries() as seen:` collects each statement as (sql, params), except transaction control."""

    @contextmanager
    def collect():
        seen = []

        def note(execute, sql, params, many, context):
            if not sql.startswith(("SAVEPOINT", "RELEASE", "BEGIN", "SELECT set_config")):
                seen.append((sql, params))
            return execute(sql, params, many, context)

        with connection.execute_wrapper(note):
            yield seen

    return collect
