"""What a job with a large target adds to the database while it catches up."""

import secrets
from collections.abc import Iterator
from datetime import timedelta

from django.db import connection

from benchmarks.harness import Figure, Harness, sql, wait_until
from jobs import operations
from runs.access.callers import Caller
from runs.db import clock
from runs.models import Run

_EVERY = timedelta(seconds=30)


def catch_up(harness: Harness) -> Iterator[Figure]:
    harness.reset()
    count = harness.scaled(2880)
    # Random text does not compress. No worker runs, so nothing is sent.
    target = {"type": "http", "url": "http://127.0.0.1/", "body": secrets.token_urlsafe(225_000)}
    job = {"name": "large", "every_seconds": _EVERY.seconds, "misfire": "run_all", "target": target}
    operations.create(Caller("benchmark", clock.now() - (count + 1) * _EVERY), job)
    before = _database_bytes()
    harness.fleet(workers=0)
    wait_until(lambda: Run.objects.count() >= count, 300)
    harness.stop()
    added = (_database_bytes() - before) / 2**20
    yield f"{count:,} missed runs of a 300 kB target, MiB added to the database", f"{added:.1f}"


def _database_bytes() -> int:
    if connection.vendor == "postgresql":
        return int(sql("SELECT pg_database_size(current_database())")[0][0])
    return int(sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0])
