"""Holds the fire times that were due, the stored runs and the ledger against each other."""

from collections import defaultdict
from itertools import pairwise

from tests.chaos.ledger import receipt

_EXPLAINS_A_REPEAT = ("lost", "interrupted")
_ENDS = {
    "allow": {("succeeded", "")},
    "queue": {("succeeded", "")},
    "skip": {("succeeded", ""), ("skipped", "overlap")},
    "replace": {("succeeded", ""), ("skipped", "overlap"), ("cancelled", "replaced")},
}


def reconcile(jobs, until, runs, entries):
    """Yields (kind, detail) for all that is wrong with the fire times up to `until`, once all has stopped."""
    stored, executed = by_fire_time(runs), by_fire_time(entries)
    due = {(job.id, time): job for job in jobs for time in job.fire_times(until)}
    for slot in (stored.keys() | executed.keys()) - due.keys():
        if slot[1] <= until:
            yield "not a fire time", _name(slot)
    for slot, job in due.items():
        if not stored[slot]:
            yield "lost", f"{_name(slot)} has no run"
        elif len(stored[slot]) > 1:
            yield "two runs", _name(slot)
        else:
            for kind, detail in _check(job, *stored[slot], executed[slot]):
                yield kind, f"{_name(slot)} {detail}"
    for run in runs:
        if run.status == "running":
            yield "left running", _name(run[:2])
    yield from _overlaps({job.id for job in jobs if job.overlap != "allow"}, runs)


def by_fire_time(rows):
    found = defaultdict(list)
    for row in rows:
        found[row.job, row.fire_time].append(row)
    return found


def _check(job, run, entries):
    numbers = sorted(entry.attempt for entry in entries)
    outcomes = {attempt.number: attempt.outcome for attempt in run.attempts}
    if not job.endless and (run.status, run.reason) not in _ENDS[job.overlap]:
        yield "lost", f"is {run.status} {run.reason}".strip()
    elif (job.endless and not numbers) or (run.status == "succeeded" and len(outcomes) not in numbers):
        yield "lost", f"is {run.status}, but the ledger has only attempts {numbers}"
    if any(entry.key != run.key for entry in entries):
        yield "key changed", f"has the keys {sorted({run.key, *(entry.key for entry in entries)})}"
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
        told = attempt.output.strip()
        if attempt.outcome == "succeeded" and job.kind == "python":
            told = run.result
        if (attempt.outcome == "succeeded" or run.key in told) and told != receipt(run.key, attempt.number):
            yield "overwritten by a stale worker", f"has {told!r} for attempt {attempt.number}"


def _overlaps(job_ids, runs):
    spans = sorted(
        (run.job, attempt.started_at, attempt.finished_at)
        for run in runs
        if run.job in job_ids
        for attempt in run.attempts
    )
    for (job, _, finished_at), (next_job, started_at, _) in pairwise(spans):
        if job == next_job and started_at < finished_at:
            yield "overlap", f"job {job} had two attempts at {started_at}"


def _name(slot):
    return f"job {slot[0]} at {slot[1]}"
