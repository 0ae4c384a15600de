"""Is scheduling healthy? `/healthz/scheduling`, the heartbeat, the metrics and the console all ask here."""

from datetime import datetime, timedelta

from jobs.models import Job
from jobs.scheduler import clock_steps
from runs.db import write_check
from runs.formats.humanize import span
from runs.loop import presence
from runs.models.states import ProcessRole

_LOOKED_AT = 100
_CLOCK_STEP_REPORTED = timedelta(minutes=10)  # long enough for a monitor to see it


def problems(now: datetime) -> list[str]:
    """A sentence for each. They name no job, team or machine, since anyone may read them."""
    found = []
    if (step := clock_steps.last_step(now)) and (not step.corrected or now - step.at < _CLOCK_STEP_REPORTED):
        found.append(str(step))
    behind = lag = scheduler_lag(now)
    for role in ProcessRole:
        heard = presence.last_seen(role)
        behind = max(behind, now - heard if heard else timedelta.max)
        if heard is None:
            found.append(f"No {role} is running.")
        elif now - heard > presence.silence_limit():
            found.append(f"No {role} has been heard of for {span(now - heard)}.")
    if lag > presence.silence_limit():
        found.append(f"Due jobs are not being fired: the oldest has waited {span(lag)}.")
    if disk_problem := write_check.disk_problem(behind):
        return [disk_problem]  # The rest follow from it.
    return found


def scheduler_lag(now: datetime) -> timedelta:
    """For how long the longest-due job has waited to be fired.

    A plain SELECT, which also sees the rows that a frozen scheduler holds and its peers pass over.
    """
    due = Job.objects.filter(next_run_at__lte=now).order_by("next_run_at")
    # A time that was already past when it was given has waited only since then.
    since = (
        max(filter(None, times), default=now)
        for times in due.values_list("next_run_at", "armed_at", "created_at")[:_LOOKED_AT]
    )
    return max(now - min(since, default=now), timedelta(0))
