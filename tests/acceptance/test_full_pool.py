"""PgBouncer with no free connection is not a dead server, and a frozen server behind it still is."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest

from runs.db.engines import stall_probe, stall_watchdog
from tests.support.deployment import Process
from tests.support.postgres import Cluster, free_port, unprivileged
from tests.support.programs import find, skip_missing

pytestmark = pytest.mark.postgres

SLOW_INSERT = "INSERT INTO notes SELECT 1 FROM pg_sleep(4)"


@pytest.fixture(scope="module")
def server():
    with Cluster() as server:
        yield server


@pytest.fixture
def direct(server):
    with psycopg.connect(server.url(), autocommit=True) as direct:
        direct.execute("DROP TABLE IF EXISTS notes; CREATE TABLE notes (n int)")
        yield direct


@pytest.fixture
def pooler(server, settings, monkeypatch):
    """`pooler(**settings)` starts PgBouncer, and returns a function that opens a watched connection."""
    settings.TICKBOOK_LEASE_SECONDS = 3
    for module in (stall_watchdog, stall_probe):
        monkeypatch.setattr(module, "PROBE_SECONDS", 1.0)
    program, port = find("pgbouncer") or skip_missing("PgBouncer", "pgbouncer"), free_port()
    params = {"conninfo": server.url().replace(f":{server.port}/", f":{port}/"), "connect_timeout": 20}

    def connect(**how):
        connection = stack.enter_context(closing(psycopg.connect(**params, autocommit=True)))
        stall_watchdog.watch(connection, params, **how)
        return connection

    def start(**options):
        (server.folder / "users").write_text(f'"{server.user}" "{server.password}"\n')
        (ini := server.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {server.folder}/users\npool_mode = transaction\n"
            + "".join(f"{name} = {value}\n" for name, value in options.items())
        )
        process = Process([program, ini], server.folder / f"pgbouncer-{port}.log", **unprivileged())
        stack.callback(process.end)
        process.wait_for_log("process up")
        return connect

    with ExitStack() as stack:
        yield start


@contextmanager
def frozen(server, direct):
    pids = [pid for (pid,) in direct.execute("SELECT pid FROM pg_stat_activity")]
    pids.append(int((server.data / "postmaster.pid").read_text().split()[0]))
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def hold_a_server_connection(connection):
    connection.execute("BEGIN")
    return connection


@pytest.mark.parametrize(
    "options", [{}, {"query_wait_timeout": 0.5}, {"max_client_conn": 3}, {"pool_mode": "session"}], ids=str
)
def test_statements_that_fill_the_pool_succeed(pooler, direct, options):
    connect = pooler(default_pool_size=3, **options)
    connections = [connect() for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        done = list(threads.map(lambda each: each.execute(SLOW_INSERT).rowcount, connections))
    assert done == [1, 1, 1]
    assert direct.execute("SELECT count(*) FROM notes").fetchone() == (3,)


def test_a_statement_that_waits_for_the_pool_succeeds(pooler, direct):
    connect = pooler(default_pool_size=1)
    connections = [connect() for _ in range(2)]
    with ThreadPoolExecutor(2) as threads:
        done = list(threads.map(lambda each: each.execute(SLOW_INSERT).rowcount, connections))
    assert done == [1, 1]


def test_a_loop_gives_up_on_a_full_pool_and_says_why(pooler, direct, caplog):
    connect = pooler(default_pool_size=1)
    holder = hold_a_server_connection(connect())
    with pytest.raises(psycopg.OperationalError):
        connect(fails_fast=True).execute("INSERT INTO notes VALUES (1)")
    assert "The pooler has no free connection" in caplog.text
    holder.execute("COMMIT")
    assert holder.execute("SELECT count(*) FROM notes").fetchone() == (0,)


def test_a_frozen_server_is_noticed_through_a_free_connection(pooler, server, direct, caplog):
    connect = pooler(default_pool_size=3)
    connection = hold_a_server_connection(connect())
    connect().execute("SELECT 1")  # This leaves an idle connection in the pool.
    with frozen(server, direct), pytest.raises(psycopg.OperationalError):
        connection.execute("SELECT 1")
    assert "The database does not answer" in caplog.text


def test_a_frozen_server_with_no_free_connection_is_dropped_in_the_end(pooler, server, direct, monkeypatch):
    monkeypatch.setattr(stall_watchdog, "_FULL_POOL_SECONDS", 2)
    connection = hold_a_server_connection(pooler(default_pool_size=1)())
    with frozen(server, direct), pytest.raises(psycopg.OperationalError):
        connection.execute("SELECT 1")
    assert connection.broken
