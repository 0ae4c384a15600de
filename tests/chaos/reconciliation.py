"""Compare the expected fire times, the stored runs and the execution log."""

from collections import defaultdict

from tests.chaos.execution_log import receipt
from tests.chaos.records import pid_of
from tests.chaos.workload import lock_name

_EXPLAINS_A_REPEAT = ("lost", "interrupted")
_WAKE_SECONDS = 2  # How long a worker may take to stop its runs after a freeze.
_ENDS = {
    "allow": {("succeeded", "")},
    "queue": {("succeeded", "")},
    "skip": {("succeeded", ""), ("skipped", "overlap")},
    "replace": {("succeeded", ""), ("skipped", "overlap"), ("cancelled", "replaced")},
}


def reconcile(jobs, until, runs, executions, faults=(), freezes=()):
    """Yield (kind, detail) for each problem up to `until`. Every process must have stopped."""
    stored, executed = by_fire_time(runs), by_fire_time(executions)
    due = {(job.id, time): job for job in jobs for time in job.fire_times(until)}
    killed = {fault.pid for fault in faults if fault.kind == "SIGKILL"}
    for slot in (stored.keys() | executed.keys()) - due.keys():
        if slot[1] <= until:
            yield "not a fire time", _name(slot)
    for slot, job in due.items():
        if not stored[slot]:
            yield "lost", f"{_name(slot)} has no run"
        elif len(stored[slot]) > 1:
            yield "two runs", _name(slot)
        else:
            for kind, detail in _check(job, *stored[slot], executed[slot], killed):
                yield kind, f"{_name(slot)} {detail}"
    for run in runs:
        if run.status == "running":
            yield "left running", _name(run[:2])
    yield from _overlaps(jobs, runs, executions, freezes)
    yield from _needless_stops(jobs, runs, faults)


def by_fire_time(rows):
    found = defaultdict(list)
    for row in rows:
        found[row.job, row.fire_time].append(row)
    return found


def _check(job, run, executions, killed):
    numbers = sorted(execution.attempt for execution in executions)
    outcomes = {attempt.number: attempt.outcome for attempt in run.attempts}
    if job.max_attempts == 1 and len(numbers) > 1:
        yield "unexplained repeat", f"has one attempt, and was executed as {numbers}"
    if job.max_attempts == 1 and outcomes == {1: "lost"} and pid_of(run.attempts[0].worker) in killed:
        return  # Its only attempt died with its worker. No other fault may fail it.
    if not job.endless and (run.status, run.reason) not in _ENDS[job.overlap]:
        yield "lost", f"is {run.status} {run.reason}".strip()
    elif (job.endless and not numbers) or (run.status == "succeeded" and len(outcomes) not in numbers):
        yield "lost", f"is {run.status}, but the execution log has only attempts {numbers}"
    if any(execution.key != run.key for execution in executions):
        yield "key changed", f"has the keys {sorted({run.key, *(execution.key for execution in executions)})}"
    unrecorded = set(numbers) - outcomes.keys() if run.status != "running" else ()
    if unrecorded or len(set(numbers)) < len(numbers):
        yield "unexplained repeat", f"was executed as attempts {numbers}, and has {outcomes}"
    for attempt in run.attempts[:-1]:
        if attempt.outcome not in _EXPLAINS_A_REPEAT:
            yield (
                "unexplained repeat",
                f"went on after attempt {attempt.number} {attempt.outcome} {attempt.error}",
            )
    for attempt in run.attempts:
        reported = attempt.output.strip()
        if attempt.outcome == "succeeded" and job.kind == "python":
            reported = run.result
        if (attempt.outcome == "succeeded" or run.key in reported) and reported != receipt(
            run.key, attempt.number
        ):
            yield "overwritten by a stale worker", f"has {reported!r} for attempt {attempt.number}"


def _overlaps(jobs, runs, executions, freezes):
    """Yield where more exclusive executions were in progress than allowed, unless a freeze explains it."""
    exclusive = {job.id: job for job in jobs if job.exclusive}
    locks = {job.id: lock_name(job, number) for number, job in enumerate(jobs) if job.exclusive}
    limits = {locks[job.id]: job.limit for job in exclusive.values()}
    attempts = defaultdict(list)
    for run in runs:
        if run.job in locks:
            attempts[locks[run.job]] += run.attempts
    met = [
        (locks[execution.job], execution.at, execution.others + 1 - exclusive[execution.job].max_running)
        for execution in executions
        if execution.job in exclusive and execution.others >= exclusive[execution.job].max_running
    ]
    for lock, its in attempts.items():
        if not limits[lock]:
            met += [(lock, instant, 1) for instant in _stored_overlaps(its)]
    for lock, instant, excess in met:
        frozen = [fault for fault in _joined(freezes) if fault.at < instant < fault.until + _WAKE_SECONDS]
        if excess <= sum(any(_held_at(fault, attempt) for fault in frozen) for attempt in attempts[lock]):
            continue
        if limits[lock]:
            yield "limit exceeded", f"{limits[lock]} had {excess} too many at {instant}"
        else:
            yield "overlap", f"{lock} had two executions at {instant}"


def _stored_overlaps(attempts):
    busy_until = 0
    for attempt in sorted(attempts, key=lambda attempt: attempt.started_at):
        if attempt.started_at < busy_until:
            yield attempt.started_at
        busy_until = max(busy_until, attempt.finished_at)


def _joined(freezes):
    """Merge the freezes of a process that left it no time in between to stop its runs."""
    joined = []
    for freeze in sorted(freezes, key=lambda freeze: (freeze.pid, freeze.at)):
        if joined and joined[-1].pid == freeze.pid and freeze.at < joined[-1].until + _WAKE_SECONDS:
            joined[-1] = joined[-1]._replace(until=freeze.until)
        else:
            joined.append(freeze)
    return joined


def _held_at(fault, attempt):
    ours = pid_of(attempt.worker) == fault.pid
    return ours and attempt.started_at < fault.until and attempt.finished_at > fault.at


def _needless_stops(jobs, runs, faults):
    """Yield the attempts that were given up during a fault that they should have survived."""
    unbound = {job.id for job in jobs if not job.exclusive}
    stopped = [
        (run, attempt)
        for run in runs
        if run.job in unbound
        for attempt in run.attempts
        if attempt.outcome in _EXPLAINS_A_REPEAT
    ]
    for fault in (fault for fault in faults if fault.harmless_to):
        for run, attempt in stopped:
            if pid_of(attempt.worker) in fault.harmless_to and fault.at < attempt.finished_at < fault.until:
                yield "needless repeat", f"{_name(run[:2])} was {attempt.outcome} by {fault.kind}"


def _name(slot):
    return f"job {slot[0]} at {slot[1]}"
