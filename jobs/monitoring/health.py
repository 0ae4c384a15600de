"""Judge scheduling health, for `/healthz/scheduling`, the heartbeat URL, the metrics and the console."""

from datetime import datetime, timedelta

from jobs.models import Job
from jobs.monitoring import full_slots
from jobs.scheduler import clock_rewind
from runs.db import write_check
from runs.formats.humanize import format_duration
from runs.loop import presence
from runs.models.states import ProcessRole

_MAX_JOBS_READ = 100
_CLOCK_JUMP_REPORTED = timedelta(minutes=10)  # This is long enough for a monitor to see it.


def problems(now: datetime) -> list[str]:
    """Return a sentence for each problem. They name no job, team or machine, since anyone may read them."""
    found = []
    if (jump := clock_rewind.last_jump(now)) and (not jump.corrected or now - jump.at < _CLOCK_JUMP_REPORTED):
        found.append(str(jump))
    behind = lag = scheduler_lag(now)
    for role in ProcessRole:
        seen_at = presence.last_seen(role)
        behind = max(behind, now - seen_at if seen_at else timedelta.max)
        if seen_at is None:
            found.append(f"No {role} is running.")
        elif now - seen_at > presence.silence_limit():
            found.append(f"No {role} has been heard of for {format_duration(now - seen_at)}.")
    if lag > presence.silence_limit():
        found.append(f"Due jobs are not being fired: the oldest has waited {format_duration(lag)}.")
    if disk_problem := write_check.disk_problem(behind):
        return [disk_problem]  # The rest follow from it.
    return [*found, *full_slots.blocked_kinds(now)]


def scheduler_lag(now: datetime) -> timedelta:
    """Return how long the most overdue job has waited to be fired.

    The query takes no lock, so it also sees the rows that a frozen scheduler holds and its peers skip.
    """
    due = Job.objects.filter(next_run_at__lte=now).order_by("next_run_at")
    # A job whose fire time was already past when it was set has waited only since then.
    since = (
        max(filter(None, times), default=now)
        for times in due.values_list("next_run_at", "armed_at", "created_at")[:_MAX_JOBS_READ]
    )
    return max(now - min(since, default=now), timedelta(0))
