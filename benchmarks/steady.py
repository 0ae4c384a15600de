"""Steady load: a thousand runs a second for ten minutes, and an almost idle system."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import timedelta

import psycopg

from benchmarks import workload
from benchmarks.harness import Figure, Harness, cpu_seconds, resident_megabytes, sleep_until, sql
from benchmarks.workload import NOOP, ZONES, percentile
from runs.db import clock
from runs.models import Run

_KEPT = timedelta(seconds=200)
_SAMPLE = timedelta(seconds=10)
_EVERY_MINUTE = ("* * * * *", "*/1 * * * *", "0-59 * * * *", "* * * * sun-sat", "* 0-23 1-31 * *")


def soak(harness: Harness) -> Iterator[Figure]:
    return _soak(harness, "1,000 runs a second, with pruning", old_transaction=False)


def old_transaction(harness: Harness) -> Iterator[Figure]:
    return _soak(harness, "The same with an old transaction open", old_transaction=True)


def _soak(harness: Harness, title: str, *, old_transaction: bool) -> Iterator[Figure]:
    """Fire 60,000 jobs each minute, spread over the minute by their jitter."""
    harness.reset()
    start = (clock.now() + timedelta(seconds=80)).replace(second=0, microsecond=0)
    job = {"jitter_seconds": 60, "starts_at": start, "target": NOOP}
    workload.create(
        {"key": f"steady-{n}", "cron": _EVERY_MINUTE[n % 5], "timezone": ZONES[n % len(ZONES)], **job}
        for n in range(60_000)
    )
    harness.vacuum()
    processes = harness.fleet(TICKBOOK_RETENTION_DAYS=_KEPT / timedelta(days=1))
    lags, memory, sizes = list[float](), [], []
    with ExitStack() as stack:
        if old_transaction:
            idle = stack.enter_context(psycopg.connect(harness.postgres_url))
            idle.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            idle.execute("SELECT count(*) FROM tickbook_runs_run")
        samples, read_to = max(6, harness.scaled(60)), start
        for sample in range(1, samples + 1):
            sleep_until(start + sample * _SAMPLE)
            upto = clock.now() - timedelta(seconds=5)  # results are recorded a moment after they come
            lags += workload.lags(finished_at__gte=read_to, finished_at__lt=upto, kept=False)
            read_to = upto
            if sample % 6 == 0:
                memory.append(max(resident_megabytes(process.pid) for process in processes))
                sizes.append(sql("SELECT pg_database_size(current_database())")[0][0] / 1e6)
        behind = Run.objects.filter(finished_at=None).count()
    harness.stop()
    lags.sort()
    seconds = (read_to - start).total_seconds()
    yield f"{title}: runs in {seconds:.0f} s, and unfinished at the end", f"{len(lags):,}; {behind:,}"
    yield f"{title}: start lag p50, p99, most, seconds", _spread(lags, 1, ".2f")
    yield f"{title}: largest process each minute, MB", ", ".join(f"{size:.0f}" for size in memory)
    yield f"{title}: database each minute, MB", ", ".join(f"{size:.0f}" for size in sizes)


def quiet(harness: Harness) -> Iterator[Figure]:
    harness.reset()
    yield from watch_quiet(harness, "Quiet")


def watch_quiet(harness: Harness, title: str) -> Iterator[Figure]:
    """Measure one run a second, due at varying points of the second."""
    began = time.monotonic()
    processes = harness.fleet()
    yield f"{title}: start-up of a scheduler and two workers, seconds", f"{time.monotonic() - began:.2f}"
    start, seconds = clock.now() + timedelta(seconds=5), max(10, harness.scaled(100))
    before = workload.last_run_id()
    workload.create(
        {"name": "quiet", "run_at": start + n * timedelta(seconds=1.007), "target": NOOP}
        for n in range(seconds)
    )
    sleep_until(start)
    used = [cpu_seconds(process.pid) for process in processes]
    time.sleep(seconds)
    shares = [(cpu_seconds(p.pid) - earlier) / seconds for p, earlier in zip(processes, used, strict=True)]
    workload.wait_for_the_last_run(before, seconds, 30)
    yield f"{title}: start lag p50, p99, most, ms", _spread(workload.lags(id__gt=before), 1000, ".0f")
    yield f"{title}: share of a core, scheduler and workers", ", ".join(f"{share:.1%}" for share in shares)
    yield f"{title}: memory, MB", ", ".join(f"{resident_megabytes(process.pid):.0f}" for process in processes)


def _spread(lags: list[float], unit: int, form: str) -> str:
    return ", ".join(format(percentile(lags, percent) * unit, form) for percent in (50, 99, 100))
