"""The team whose start lag is measured: every-second jobs with all three kinds of target."""

import math
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from benchmarks import workload
from benchmarks.harness import Harness, sleep_until, wait_until
from runs.db import clock
from runs.models import Run
from runs.models.states import Status

NAME = "quiet"
_JOBS = 24
_LATEST_SECONDS = 5  # A run that has not succeeded this long after the window counts as never started.


class QuietTeam:
    def __init__(self, harness: Harness, **fields: Any) -> None:
        """Create the team's jobs, which fire from the next second on. `fields` apply to each job."""
        hook = workload.request_to(harness.receiver())
        targets = (workload.NOOP, hook, {"type": "command", "command": ["true"]})
        job = {"name": NAME, "team": NAME, "every_seconds": 1, "jitter_seconds": 1, **fields}
        self.job_ids = workload.create(
            job | {"target": targets[n % 3], "overlap": "allow" if n % 4 else "skip"} for n in range(_JOBS)
        )

    def measure(self, start: datetime, seconds: int) -> str:
        """Wait through a window that begins on a whole second. Return the lag of its fire times, in words."""
        end, expected = start + timedelta(seconds=seconds), _JOBS * seconds
        in_window = Run.objects.filter(
            job_id__in=self.job_ids, scheduled_for__gte=start, scheduled_for__lt=end
        )
        sleep_until(end + timedelta(seconds=1))
        with suppress(TimeoutError):
            ended = in_window.exclude(finished_at=None)
            wait_until(lambda: ended.count() == expected, _LATEST_SECONDS, every=0.5)
        times = in_window.filter(status=Status.SUCCEEDED).values_list("due_at", "started_at")
        lags = sorted((started_at - due_at).total_seconds() for due_at, started_at in times if started_at)
        lost = expected - len(lags)
        note = f"; {lost} skipped or not run, the rest within {max(lags, default=0):.2f}" if lost else ""
        lags += [math.inf] * lost
        spread = ", ".join(f"{workload.percentile(lags, percent):.2f}" for percent in (50, 99, 100))
        return f"{spread} ({expected} fire times{note})"


def second_after(seconds: float) -> datetime:
    """Return the first whole second that is at least this far ahead."""
    return (clock.now() + timedelta(seconds=seconds + 1)).replace(microsecond=0)
