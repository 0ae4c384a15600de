"""The drill's jobs, and their fire times by plain arithmetic: nothing here comes from Tickbook."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

LEASE = 3
LIMITED_QUEUE = "one-at-a-time"  # It has max_running 1.

# Its arguments: the execution log, the seconds to take, and the file that it locks meanwhile, if any.
_COMMAND = (
    'overlapped=0; [ -z "$3" ] || { exec 9>"$3"; flock -n 9 || overlapped=1; }; '
    'echo "$TICKBOOK_JOB_ID $TICKBOOK_SCHEDULED_FOR $TICKBOOK_IDEMPOTENCY_KEY $TICKBOOK_ATTEMPT'
    ' $overlapped" >>"$1"; '
    'echo "$TICKBOOK_IDEMPOTENCY_KEY/$TICKBOOK_ATTEMPT"; [ "$2" = 0 ] || sleep "$2"'
)
_KINDS = ("http", "python", "command")
_LONG = 4 * LEASE
_ENDLESS = 1800


@dataclass
class Job:
    kind: str
    schedule: dict
    first: float
    step: int | None = None  # None: it fires once
    seconds: float = 0  # that an execution takes
    overlap: str = "allow"
    queue: str = "default"
    max_attempts: int = 1000
    id: int | None = None

    @property
    def endless(self):
        """Return whether a run outlasts the drill. It always has a lease to lose and a process to orphan."""
        return self.seconds == _ENDLESS

    @property
    def long(self):
        return self.seconds == _LONG

    @property
    def exclusive(self):
        return self.overlap != "allow" or self.queue == LIMITED_QUEUE

    @property
    def quick(self):
        """Return whether a run is short and waits for no other run."""
        return not (self.exclusive or self.long or "depends_on" in self.schedule)

    def fire_times(self, until):
        if self.first > until:
            return []
        count = int((until - self.first) // self.step) + 1 if self.step else 1
        return [self.first + n * (self.step or 0) for n in range(count)]


def plan(random, start, rate, seconds):
    """Return jobs that fire about `rate` times a second from `start`, with one-time jobs for `seconds`."""

    def every(step, kind, **more):
        first = start + random.randrange(step)
        return Job(kind, {"every_seconds": step, "starts_at": _text(first)}, first, step, **more)

    def once(offset, kind, **more):
        instant = start + math.floor(offset * 64) / 64  # exact both as a float and in microseconds
        return Job(kind, {"run_at": _text(instant)}, instant, **more)

    def cron(expression, zone, step, phase, kind):
        schedule = {"cron": expression, "timezone": zone, "starts_at": _text(start)}
        return Job(kind, schedule, start + (phase - start) % step, step)

    jobs = [every(2, kind) for kind in _KINDS]
    for number, (upstream, kind) in enumerate(zip(list(jobs), reversed(_KINDS), strict=True)):
        jobs.append(Job(kind, {"depends_on": [f"job-{number}"]}, upstream.first, upstream.step))
    for kind, overlap in zip(_KINDS, ("queue", "skip", "replace"), strict=True):
        jobs += [every(3, kind, seconds=0.2, overlap=overlap), every(3, "http", seconds=0.5, overlap=overlap)]
    for kind in _KINDS:
        jobs += [every(4, kind, seconds=0.7), once(0, "command", seconds=_ENDLESS), once(1, kind)]
        # Kathmandu is 5:45 ahead, so its even minutes are the odd ones of UTC.
        jobs += [cron("* * * * *", "UTC", 60, 0, kind), cron("*/2 * * * *", "Asia/Kathmandu", 120, 60, kind)]
    jobs += [every(1, "http", seconds=random.uniform(0.2, 2)) for _ in range(rate // 20)]
    jobs += [every(1, random.choice(("http", "http", "http", "python"))) for _ in range(rate * 9 // 10)]
    for kind in random.choices(_KINDS, (10, 10, 1), k=max(rate // 20, 5) * seconds):
        jobs.append(once(random.uniform(0, seconds), kind))
    return jobs


def long_runs(random, start):
    """Return jobs that always have a run in progress, which lasts several leases."""

    def every(step, kind, **more):
        first = start + random.randrange(3)
        return Job(kind, {"every_seconds": step, "starts_at": _text(first)}, first, step, _LONG, **more)

    return [
        *(every(_LONG + 1, kind) for kind in _KINDS),
        *(every(_LONG, kind, max_attempts=1) for kind in _KINDS),
        *(every(2, kind, overlap="skip") for kind in _KINDS),
        *(every(2, kind, overlap="skip", queue=LIMITED_QUEUE) for kind in ("command", "python")),
    ]


def lock_name(job, number):
    """Return the name of the lock that the job's executions must hold, or "" if they may overlap."""
    return job.queue if job.queue == LIMITED_QUEUE else f"job-{number}" if job.exclusive else ""


def definitions(jobs, execution_log):
    return [
        {
            "key": f"job-{number}",
            **job.schedule,
            "target": _target(job, lock_name(job, number), execution_log),
            "overlap": job.overlap,
            "queue": job.queue,
            "max_attempts": job.max_attempts,
        }
        for number, job in enumerate(jobs)
    ]


def _target(job, lock, execution_log):
    if job.kind == "http":
        return {"type": "http", "url": f"{execution_log.url}?seconds={job.seconds}&lock={lock}"}
    path, lock_file = str(execution_log.path), lock and str(execution_log.path.with_name(f"{lock}.lock"))
    if job.kind == "python":
        return {"type": "python", "task": "tests.chaos.tasks.report", "args": [path, job.seconds, lock_file]}
    command = ["/bin/sh", "-c", _COMMAND, "sh", path, str(job.seconds), lock_file]
    return {"type": "command", "command": command, "cwd": str(execution_log.path.parent)}


def _text(instant):
    return datetime.fromtimestamp(instant, UTC).isoformat()
