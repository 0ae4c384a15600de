"""Recovery times after faults, in seconds. The time is infinite if there was no recovery."""

import math
from collections import defaultdict

from tests.chaos.reconciliation import by_fire_time
from tests.chaos.records import pid_of


def after_kills(faults, runs):
    """Return, for each kill, the time until the worker's last run began its next attempt."""
    retaken = defaultdict(list)
    for run in runs:
        for attempt, following in zip(run.attempts, [*run.attempts[1:], None], strict=False):
            if attempt.outcome == "lost":
                # A run that was replaced meanwhile has no next attempt.
                ended = attempt.finished_at if run.status == "cancelled" else math.inf
                retaken[pid_of(attempt.worker)].append(
                    (attempt, following.started_at if following else ended)
                )
    times = {}
    for fault in faults:
        held = [at for attempt, at in retaken[fault.pid] if attempt.finished_at > fault.at]
        if fault.kind == "SIGKILL" and held:
            times[fault] = max(held) - fault.at
    return times


def after_outages(faults, jobs, executions):
    """Return, for each outage, the time from the first write until all had reconnected and caught up.

    The backlog includes the first second after the outage, so that it is never empty.
    """
    executed, times = by_fire_time(executions), {}
    for fault in (fault for fault in faults if fault.back_at):
        reached = [
            min((execution.at for execution in executed[job.id, time]), default=math.inf)
            for job in jobs
            if job.quick
            for time in job.fire_times(fault.back_at + 1)
            if time > fault.at
        ]
        times[fault] = max(*reached, fault.all_connected_at or 0) - fault.back_at
    return times
