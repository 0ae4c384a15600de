"""Throughput of two workers on a long queue, from the start of the first run to the start of the last."""

import json
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from typing import Any

from django.db.models import Max, Min

from benchmarks import workload
from benchmarks.harness import ROOT, Figure, Harness
from benchmarks.workload import median_of
from runs.db import clock
from runs.formats import timestamps
from runs.models import Run
from tests.support.postgres import free_port

_PEER_SECONDS = 15  # the slow peers would take minutes, so their rate is taken over this long


def tasks(harness: Harness) -> Iterator[Figure]:
    count = harness.scaled(100_000)
    loaded, drained = zip(*(_drain(harness, count) for _ in range(harness.repeats)), strict=True)
    yield "`jobs/bulk/`, jobs a second", median_of(loaded, ",.0f")
    yield f"Draining {count:,} tasks, a second", median_of(drained, ",.0f")


def peers(harness: Harness) -> Iterator[Figure]:
    for name in ("pgqueuer_drain", "procrastinate_drain", "django_ox_drain"):
        runs = [harness.peer(name, harness.scaled(100_000), _PEER_SECONDS) for _ in range(harness.repeats)]
        figure = runs[0].get("skipped") or median_of([run["count"] / run["seconds"] for run in runs], ",.0f")
        yield f"The same on {runs[0]['name']}", figure


def http(harness: Harness) -> Iterator[Figure]:
    count = harness.scaled(30_000)
    rates = [_drain(harness, count, http=True)[1] for _ in range(harness.repeats)]
    yield f"Draining {count:,} HTTP requests, a second", median_of(rates, ",.0f")


def _drain(harness: Harness, count: int, *, http: bool = False) -> tuple[float, float]:
    harness.reset()
    target = workload.request_to(harness.receiver()) if http else workload.NOOP
    loaded = _load(harness, count, target)
    _manage("run_scheduler", "--once")
    harness.vacuum()
    harness.fleet(schedulers=0)
    workload.wait_for_the_last_run(0, count, 300)
    harness.stop()
    assert len(workload.lags()) == count
    span = Run.objects.aggregate(first=Min("started_at"), last=Max("started_at"))
    return loaded, count / (span["last"] - span["first"]).total_seconds()


def _load(harness: Harness, count: int, target: dict[str, Any]) -> float:
    """Create the jobs through the API, one request at a time, and return the jobs per second."""
    headers = {
        "Authorization": f"Bearer {_manage('create_token', 'benchmark', '--superuser').strip()}",
        "Content-Type": "application/json",
    }
    port = free_port()
    web = harness.start(
        "-m", "gunicorn", "scheduler_project.wsgi", f"--bind=127.0.0.1:{port}", ready="Booting worker"
    )
    job = {"run_at": timestamps.rfc3339(clock.now()), "misfire_grace_seconds": 3600, "target": target}
    bodies = [
        json.dumps([{"key": f"reminder-{n}", **job} for n in range(first, min(first + 5000, count))]).encode()
        for first in range(0, count, 5000)
    ]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(body: bytes) -> int:
        with opener.open(
            urllib.request.Request(f"http://127.0.0.1:{port}/api/v1/jobs/bulk/", body, headers)
        ) as ids:
            return len(json.load(ids))

    post(b"[]")  # answered once the web process is up
    began = time.monotonic()
    assert sum(map(post, bodies)) == count
    seconds = time.monotonic() - began
    web.terminate()
    web.wait()
    return count / seconds


def _manage(*args: str) -> str:
    return subprocess.check_output([sys.executable, "manage.py", *args], cwd=ROOT, text=True)
