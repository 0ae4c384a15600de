"""The drill's limits, and what the execution log shows of them. Nothing here reads the database."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple


class Limit(NamedTuple):
    name: str
    max_running: int | None = None
    max_per_second: float | None = None

    @property
    def numbers(self):
        return {"max_running": self.max_running, "max_per_second": self.max_per_second}

    def __str__(self):
        number = f"{self.max_running} at once" if self.max_running else f"{self.max_per_second} a second"
        return f"{self.name} ({number})"


KEY, KEY_RATE = Limit("key", max_running=3), Limit("key-rate", max_per_second=2)
QUOTA, QUOTA_RATE = Limit("quota", max_running=3), Limit("quota-rate", max_per_second=2)
QUEUE = Limit("queue", max_running=3)
LIMITS = (KEY, KEY_RATE, QUOTA, QUOTA_RATE, QUEUE)


def executions_by_limit(jobs, executions):
    limit_of, found = {job.id: job.limit for job in jobs}, defaultdict(list)
    for execution in executions:
        found[limit_of.get(execution.job)].append(execution)
    return {limit: found[limit] for limit in LIMITS}


def exceeded_rates(jobs, executions):
    """Yield (kind, detail) for each rate that was exceeded.

    A fault can delay executions and bunch them, but cannot make one early. So from each fire time on, only
    the executions of that and later fire times are counted.
    """
    for limit, its in executions_by_limit(jobs, executions).items():
        if rate := limit.max_per_second:
            for since in sorted({execution.fire_time for execution in its}):
                times = sorted(execution.at for execution in its if execution.fire_time >= since)
                for count, at in enumerate(times, 1):
                    if count > (at - since) * rate + 1 + rate / 10:
                        yield "limit exceeded", f"{limit} had {count} starts from {since} to {at}"
                        break


def not_reached(jobs, executions, since):
    """Return the limits that have not been used in full since then. A share that is never freed shows so."""
    recent = executions_by_limit(jobs, (execution for execution in executions if execution.at >= since))
    return [limit for limit, its in recent.items() if not _was_reached(limit, its)]


def _was_reached(limit, executions):
    if limit.max_running:
        return any(execution.others + 1 >= limit.max_running for execution in executions)
    times = sorted(execution.at for execution in executions)
    return any(bisect_left(times, at + 1) - first >= limit.max_per_second for first, at in enumerate(times))
