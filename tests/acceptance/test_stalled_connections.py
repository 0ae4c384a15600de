"""A connection that stops responding is dropped, but one on which the server is busy is kept."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from runs.db.engines import stall_watchdog
from tests.chaos.proxy import Proxy, Trap
from tests.chaos.servers import Servers
from tests.support.deployment import get
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres


@pytest.fixture(scope="module")
def servers():
    with Servers() as servers:
        yield servers


@pytest.fixture
def proxy(servers):
    with closing(Proxy(servers.route)) as proxy:
        yield proxy


@pytest.fixture(params=["direct", "pgbouncer"])
def connection(request, servers, proxy, settings):
    settings.TICKBOOK_LEASE_SECONDS = 3
    with ExitStack() as stack:
        if request.param == "pgbouncer":
            stack.enter_context(servers.pooled())
        params = {"conninfo": servers.url(proxy.ports, "test"), "connect_timeout": 5}
        connection = stack.enter_context(closing(psycopg.connect(**params, autocommit=True)))
        stall_watchdog.watch(connection, params)
        yield connection


@pytest.mark.parametrize(
    ("how", "statement"),
    [("stall", "SELECT 1"), ("stall answer", "SELECT 1"), ("stall answer", "SELECT repeat('x', 30000000)")],
)
def test_a_stalled_connection_fails_like_a_lost_one(connection, proxy, how, statement):
    proxy.set(Trap("statement", how))
    with pytest.raises(psycopg.OperationalError):
        connection.execute(statement)
    assert connection.broken


def test_a_stalled_connection_fails_if_the_server_cannot_be_probed(connection, proxy):
    proxy.set(Trap("statement", "stall", before=lambda: proxy.set(Trap("statement", "stall"))))
    with pytest.raises(psycopg.OperationalError):
        connection.execute("SELECT 1")


def test_a_long_statement_is_not_interrupted(connection):
    assert connection.execute("SELECT 1 FROM pg_sleep(2.5)").fetchone() == (1,)


def test_a_wait_for_a_lock_is_not_interrupted(connection, servers):
    waited = "SELECT 1 FROM pg_locks WHERE NOT granted AND waitstart < now() - interval '2.5 s'"
    with ThreadPoolExecutor(1) as thread, psycopg.connect(servers.primary.url()) as holder:
        holder.execute("LOCK drill_pulse")
        waiting = thread.submit(connection.execute, "SELECT 1 FROM drill_pulse")
        wait_for(lambda: waiting.done() or servers.query(waited))
    waiting.result()


def test_a_server_that_rejects_the_probe_counts_as_busy(connection):
    connection.params = {**connection.params, "password": "since changed"}
    assert connection.execute("SELECT 1 FROM pg_sleep(1.5)").fetchone() == (1,)


def test_a_wait_for_a_notification_is_not_interrupted(connection):
    assert list(connection.notifies(timeout=1.5)) == []
    assert not connection.broken


def test_the_web_server_answers_503_and_recovers(servers, proxy, fresh_install):
    url = servers.url(proxy.ports, "web")
    fresh_install.env |= {"DATABASE_URL": url, "SECRET_KEY": "test", "TICKBOOK_LEASE_SECONDS": "3"}
    fresh_install.run("migrate")
    healthz = f"{fresh_install.web()}/healthz"

    def stall_everything():
        proxy.set(Trap("statement", "stall", before=stall_everything))

    stall_everything()
    assert get(healthz)[0] == 503
    proxy.set(None)
    assert get(healthz)[0] == 200
