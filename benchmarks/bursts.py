"""Many cron jobs due in the same minute: how long until the last has begun."""

import json
import os
import subprocess
from collections.abc import Iterator
from datetime import timedelta

from benchmarks import population, workload
from benchmarks.harness import ROOT, Figure, Harness, sleep_until
from benchmarks.workload import median_of
from runs.db import clock

_MINUTE = timedelta(minutes=1)


def small(harness: Harness) -> Iterator[Figure]:
    count = harness.scaled(10_000)
    yield (
        f"{count:,} due at once, seconds",
        median_of([lags[-1] for lags in _bursts(harness, count, 0)], ".2f"),
    )
    peers = [harness.peer("apscheduler_burst", count) for _ in range(harness.repeats)]
    yield f"The same on {peers[0]['name']}", median_of([peer["seconds"] for peer in peers], ".2f")


def large(harness: Harness) -> Iterator[Figure]:
    count, total = harness.scaled(50_000), harness.scaled(1_000_000)
    bursts = _bursts(harness, count, total - count)
    yield f"{count:,} due at once among {total:,}, seconds", median_of([lags[-1] for lags in bursts], ".2f")
    if harness.scale == 1:
        plot = [os.environ["PEERS_PYTHON"], "-m", "benchmarks.plot", "docs/images/burst.png"]
        subprocess.run(plot, input=json.dumps(bursts), text=True, cwd=ROOT, check=True)


def _bursts(harness: Harness, count: int, idle: int) -> list[list[float]]:
    """Fire the same jobs, scattered among idle ones, in consecutive minutes. Return the lags."""
    harness.reset()
    set_up = timedelta(seconds=25 + count / 2500 + idle / 8000)
    first = (clock.now() + set_up + _MINUTE).replace(second=0, microsecond=0)
    minutes = [first + repeat * _MINUTE for repeat in range(harness.repeats)]
    parts = 50 if idle else 1
    for part in range(parts):
        numbers = range(part * count // parts, (part + 1) * count // parts)
        workload.create(workload.cron_job(n, minutes) | {"starts_at": first} for n in numbers)
        if idle:
            population.add_idle_jobs(idle // parts)
    harness.vacuum()
    harness.fleet()
    if clock.now() > first - timedelta(seconds=15):
        raise RuntimeError("The set-up took longer than was allowed for it.")
    bursts = []
    for minute in minutes:
        sleep_until(minute + timedelta(seconds=6))
        workload.wait_for_the_last_run(len(bursts) * count, count, 30)
        bursts.append(workload.lags(scheduled_for=minute))
        assert len(bursts[-1]) == count
    harness.stop()
    return bursts
