"""The jobs that the benchmarks run, and the start lag that their history shows."""

import math
import statistics
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from benchmarks.harness import wait_until
from jobs import operations, schedules
from jobs.scheduler.due import fire_due
from runs.access.callers import Caller
from runs.db import clock
from runs.models import Run

NOOP = {"type": "python", "task": "benchmarks.tasks.noop"}
ZONES = (
    *(
        "UTC",
        "Europe/Berlin",
        "Europe/London",
        "America/New_York",
        "America/Los_Angeles",
        "America/Sao_Paulo",
    ),
    *("Asia/Kolkata", "Asia/Kathmandu", "Asia/Tokyo", "Australia/Sydney", "Africa/Cairo", "Pacific/Auckland"),
)


def create(definitions: Iterable[dict[str, Any]], as_of: datetime | None = None) -> list[int]:
    """Create the jobs, now or as if at an earlier time, and return their ids."""
    remaining, job_ids = iter(definitions), []
    while some := list(islice(remaining, operations.MAX_BULK_JOBS)):
        job_ids += operations.put_many(Caller("benchmark", as_of or clock.now()), some)
    return job_ids


def request_to(url: str) -> dict[str, Any]:
    """Return an HTTP target with a body that `receiver` answers."""
    return {"type": "http", "url": url, "body": {"kind": "daily"}}


def fire_all() -> None:
    """Fire the due jobs in this process, as if they had all been fired just now."""
    now = clock.now()
    while fire_due(now):
        pass


def cron_job(number: int, minutes: Sequence[datetime]) -> dict[str, Any]:
    """Return a job with one of several hundred schedules, all of which fire in these minutes."""
    zone = ZONES[number % len(ZONES)]
    local = [minute.astimezone(schedules.zone(zone)) for minute in minutes]

    def listed(pattern: str) -> str:
        return ",".join(sorted({time.strftime(pattern) for time in local}))

    minute, hour, other_hour = listed("%M"), listed("%H"), (local[0].hour + 3 + number % 17) % 24
    forms = (
        f"{minute} * * * *",
        f"{minute} {hour} * * *",
        f"{minute} {hour},{other_hour} * * *",
        f"{minute} {hour} * * {listed('%a')}",
        f"{minute} {hour} {listed('%d')} * *",
    )
    return {"key": f"due-{number}", "cron": forms[number % len(forms)], "timezone": zone, "target": NOOP}


def wait_for_the_last_run(after_id: int, count: int, seconds: float) -> None:
    """Wait until `count` more runs have finished. The polls are rare and cheap, to add no load."""
    newest = Run.objects.order_by("-id").values_list("id", flat=True)
    wait_until(lambda: (newest.first() or 0) >= after_id + count, seconds, every=1)
    wait_until(lambda: not Run.objects.filter(finished_at=None).order_by("job_id")[:1], seconds, every=1)


def last_run_id() -> int:
    return Run.objects.order_by("-id").values_list("id", flat=True).first() or 0


def lags(**filters: Any) -> list[float]:
    """Return the sorted seconds from each run's due time to the start of its target."""
    rows = list(Run.objects.filter(**filters).values_list("status", "attempt", "due_at", "started_at"))
    if odd := [row for row in rows if row[:2] != ("succeeded", 1)]:
        raise RuntimeError(f"{len(odd)} of {len(rows)} runs did not succeed at once, such as {odd[0]}.")
    return sorted((started_at - due_at).total_seconds() for *_, due_at, started_at in rows)


def percentile(ordered: Sequence[float], percent: float) -> float:
    """Return the percentile by the nearest-rank method."""
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def median_of(figures: Sequence[float], form: str) -> str:
    return f"{statistics.median(figures):{form}} ({', '.join(format(figure, form) for figure in figures)})"
