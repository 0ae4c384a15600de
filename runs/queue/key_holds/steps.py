"""The loop steps that let limited runs through, and take back ready runs that cannot start."""

from collections.abc import Collection
from datetime import datetime

from runs.db import bulk, per_row
from runs.db.per_row import Given
from runs.db.transactions import bounded_atomic, lock_available_rows
from runs.limits.gate import Gate
from runs.limits.keys import TeamKey, lock_key_gates
from runs.limits.queues import load_queues
from runs.models import KeyCheck, LimitKey, Run
from runs.models.limits import LONGEST_RATE_MEMORY
from runs.models.states import Stage
from runs.models.typed_rows import KeyedRow, WaitRow
from runs.queue import transitions
from runs.queue.key_holds import batches, planning, reading
from runs.queue.key_holds.planning import Plan
from runs.queue.start_deadlines import StartDeadlines


def check_keys(now: datetime, limit: int = 40) -> int:
    """Do each team's newest checks, and return how many.

    No claim passes a key's gate during its check. So this batch is small, and keeps a busy key out of the
    long batches of `check_key_backlog`.
    """
    with bounded_atomic(index_order_only=True):
        return _do_checks(batches.lock_newest_checks(limit), now)


def check_key_backlog(now: datetime, limit: int = 250) -> int:
    """Do the oldest checks, and return how many."""
    with bounded_atomic(index_order_only=True):
        return _do_checks(batches.lock_oldest_checks(limit), now)


def check_due_keys(now: datetime, limit: int = 250) -> int:
    """Look at a batch of the keys whose timers are due. Return how many."""
    with bounded_atomic(index_order_only=True):
        gates = _lock_gates(batches.lock_due_keys(now, limit), now)
        _update_keys(gates, now)
    return len(gates)


def _do_checks(checks: dict[int, TeamKey], now: datetime) -> int:
    # The checks were read first, so the changes that requested them show in every later read.
    gates = _lock_or_create_gates(dict.fromkeys(checks.values()), now)
    _update_keys(gates, now)
    done = [check_id for check_id, key in checks.items() if key in gates]
    bulk.delete(KeyCheck, "id", done)
    return len(done)


def _lock_gates(keys: Collection[TeamKey], now: datetime) -> dict[TeamKey, Gate]:
    """Return the gates of those keys whose rows exist and could be locked."""
    return {key: gate for key, gate in lock_key_gates(keys, now).items() if gate.row} if keys else {}


def _lock_or_create_gates(keys: Collection[TeamKey], now: datetime) -> dict[TeamKey, Gate]:
    rows = LimitKey.objects.filter(team_id=Given("team_id"), key=Given("key")).values_list("team_id", "key")
    missing = set(keys) - set(per_row.read(rows, [key._asdict() for key in keys]))
    # Two steps that insert the same keys in the same order cannot deadlock.
    new = [LimitKey(team_id=team_id, key=key, check_at=now) for team_id, key in sorted(missing)]
    LimitKey.objects.bulk_create(new, ignore_conflicts=True)
    return _lock_gates(keys, now)


def _update_keys(gates: dict[TeamKey, Gate], now: datetime) -> None:
    """Make just those runs of the locked keys ready that could start, and set the keys' timers."""
    if not gates:
        return
    rows = {key: gate.row for key, gate in gates.items() if gate.row}
    stored = LimitKey.objects.filter(bulk.IdIn("id", [row.pk for row in rows.values()]))
    stalls = dict(stored.values_list("id", "stalled_until"))
    waiting = reading.first_runs(gates, now)
    queues = load_queues(run.queue for runs in waiting.values() for run in runs)
    paused = {name for name, queue in queues.items() if queue.paused}

    plans, forgotten = dict[TeamKey, Plan](), []
    for key, row in rows.items():
        if key not in waiting:  # It did not fit in this batch.
            plans[key] = Plan(now, stalls[row.pk])
        elif waiting[key]:
            plans[key] = planning.plan(waiting[key], gates[key], stalls[row.pk], paused, now)
        elif row.paid_until + LONGEST_RATE_MEMORY > now:  # The key's next run may have any rate.
            plans[key] = Plan(row.paid_until + LONGEST_RATE_MEMORY, {})
        else:
            forgotten.append(row.pk)

    for key in _change_stages([run for plan in plans.values() for run in plan.changed], now):
        plans[key].check_at = now + planning.MIN_INTERVAL
    timers = [
        {"id": rows[key].pk, "check_at": plan.check_at, "stalled_until": plan.stalled_until}
        for key, plan in plans.items()
    ]
    bulk.update(LimitKey, timers)
    bulk.delete(LimitKey, "id", forgotten)


def _change_stages(runs: list[KeyedRow], now: datetime) -> set[TeamKey]:
    """Make the limited runs ready, and the ready ones limited. Return the keys where that failed."""
    if not runs:
        return set()
    left = {run.id: run for run in runs}
    locked = lock_available_rows(Run.objects.filter(bulk.IdIn("id", left)), WaitRow)
    deadlines, changes = StartDeadlines((run.queue for run in locked), now), []
    for run in locked:
        if (run.stage, run.limit_key) == (left[run.id].stage, left[run.id].limit_key):
            del left[run.id]
            limited = run.stage == Stage.LIMITED
            changes.append(
                transitions.let_through(run, deadlines, now) if limited else transitions.limit(run)
            )
    transitions.save(changes)
    return {TeamKey(run.team_id, run.limit_key) for run in left.values()}
