"""A PostgreSQL server with fsync on, and Tickbook's own commands running against it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import django
import psycopg
from django.db import connection

from tests.support.postgres import Cluster

ROOT = Path(__file__).resolve().parents[1]

Figure = tuple[str, str]  # what was measured, and the result

# As docs/performance.md recommends. Peers get the same server.
POSTGRESQL = {
    "fsync": "on",
    "shared_buffers": "4GB",
    "max_wal_size": "8GB",
    "random_page_cost": 1.1,
    "autovacuum_naptime": "10s",
}


class Harness:
    def __init__(self, cluster: Cluster, folder: Path, scale: float, repeats: int, sqlite: bool) -> None:
        self.cluster, self.folder, self.scale, self.repeats = cluster, folder, scale, repeats
        self.processes: list[subprocess.Popen[bytes]] = []
        self.postgres_url = cluster.url("tickbook")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(
            DJANGO_SETTINGS_MODULE="scheduler_project.settings",
            DATABASE_URL=f"sqlite:///{folder}/tickbook.sqlite3" if sqlite else self.postgres_url,
            SECRET_KEY="benchmark",
            TICKBOOK_ENCRYPTION_KEYS="0" * 64,
            TICKBOOK_ENV_FILE=os.devnull,
            TICKBOOK_TASK_MODULES="benchmarks.tasks",
            TICKBOOK_HTTP_ALLOW="127.0.0.1/32",
        )
        django.setup()

    def scaled(self, count: int) -> int:
        return round(count * self.scale)

    def peer(self, script: str, *args: object) -> dict[str, Any]:
        argv = [os.environ["PEERS_PYTHON"], "-m", f"benchmarks.peers.{script}", self.empty_database("peer")]
        theirs = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
        return dict(json.loads(subprocess.check_output([*argv, *map(str, args)], cwd=ROOT, env=theirs)))

    def empty_database(self, name: str) -> str:
        with psycopg.connect(self.cluster.url(), autocommit=True) as admin:
            admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            admin.execute(f"CREATE DATABASE {name}")
        return str(self.cluster.url(name))

    def reset(self) -> None:
        """Stop all processes and create a newly migrated database."""
        self.stop()
        connection.close()
        if connection.vendor == "sqlite":
            for suffix in ("", "-wal", "-shm"):
                Path(connection.settings_dict["NAME"] + suffix).unlink(missing_ok=True)
        else:
            self.empty_database("tickbook")
        subprocess.run([sys.executable, "manage.py", "migrate", "-v0"], cwd=ROOT, check=True)

    def vacuum(self) -> None:
        """Leave the server as it would be had the data been there for a while."""
        sql("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")
        sql("CHECKPOINT" if connection.vendor == "postgresql" else "PRAGMA wal_checkpoint")

    def start(self, *argv: str, ready: str = "is running", **env: object) -> subprocess.Popen[bytes]:
        """Start `python ARGV`, and wait for it to log that it is ready."""
        process, log = self._spawn(argv, env)
        self._await(process, log, ready)
        return process

    def receiver(self, *, silent: bool = False) -> str:
        """Start an HTTP server on loopback, and return its URL. A silent one never answers."""
        process, log = self._spawn(["-m", "benchmarks.receiver", *["--silent"] * silent], {})
        self._await(process, log, "/hook")
        return log.read_text().split()[-1]

    def fleet(self, schedulers: int = 1, workers: int = 2, **env: object) -> list[subprocess.Popen[bytes]]:
        commands = ["run_scheduler"] * schedulers + ["run_worker"] * workers
        started = [self._spawn(("manage.py", command), env) for command in commands]
        for process, log in started:
            self._await(process, log, "is running")
        return [process for process, _ in started]

    def _spawn(self, argv: Sequence[str], env: dict[str, object]) -> tuple[subprocess.Popen[bytes], Path]:
        log = self.folder / f"{time.monotonic_ns()}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, *argv],
                cwd=ROOT,
                env=os.environ | {name: str(value) for name, value in env.items()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.processes.append(process)
        return process, log

    def _await(self, process: subprocess.Popen[bytes], log: Path, ready: str) -> None:
        wait_until(lambda: ready in log.read_text() or process.poll() is not None, 60, every=0.02)
        if process.poll() is not None:
            raise RuntimeError(f"{process.args!r} ended:\n{log.read_text()}")

    def stop(self, *, interrupt: bool = False) -> None:
        """Stop all processes. With `interrupt`, workers get a second signal, and do not wait for runs."""
        for process in self.processes:
            process.send_signal(signal.SIGTERM)
            if interrupt:
                process.send_signal(signal.SIGINT)
        while self.processes:
            self.processes.pop().wait(60)


@contextmanager
def open_harness(scale: float = 1, repeats: int = 3, *, sqlite: bool = False) -> Iterator[Harness]:
    with Cluster(**POSTGRESQL) as cluster, tempfile.TemporaryDirectory() as folder:
        harness = Harness(cluster, Path(folder), scale, repeats, sqlite)
        try:
            yield harness
        finally:
            harness.stop(interrupt=True)


def sql(statement: str, *params: object) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement, params or None)
        return list(cursor.fetchall()) if cursor.description else []


def wait_until(condition: Callable[[], object], seconds: float, every: float = 0.25) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up after {seconds:g} s.")
        time.sleep(every)


def sleep_until(instant: datetime) -> None:
    time.sleep(max(0, instant.timestamp() - time.time()))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(pid: int) -> float:
    """Return the process's current resident memory."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
