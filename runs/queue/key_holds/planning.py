"""Decides which of one key's waiting runs should be ready, and when to look again. It makes no query.

Runs are let through in the claim's order, across queues, and none overtakes one that must wait. So neither
a queue's backlog nor a job with larger numbers can starve another.

A *group* is a key's runs in one queue, kind and lane. It is *stalled* if nobody claims its ready runs. Those
stay ready while the key has room, but the other groups go on as if they were not there.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from runs.limits.gate import UNLIMITED, Gate
from runs.models.limits import next_start
from runs.models.states import Stage
from runs.models.typed_rows import KeyedRow

MAX_READY = 500  # for one key, besides those of its stalled groups
MAX_ROWS_NEEDED = 2 * MAX_READY
MIN_INTERVAL, MAX_INTERVAL = timedelta(seconds=0.1), timedelta(seconds=30)

_LOOK_AHEAD = timedelta(seconds=0.3)  # A rate's runs are ready this early, so that it is used in full.
_UNCLAIMED_INTERVAL = timedelta(seconds=5)
_STALLED_AFTER = timedelta(seconds=1.5)
# After this long, a stalled group is first in line again. A busy queue might otherwise never get the key.
_STALLED_FOR = timedelta(seconds=30)


@dataclass
class Plan:
    check_at: datetime
    stalled_until: dict[str, float]  # a timestamp for each group that is or was stalled
    let_through: list[KeyedRow] = field(default_factory=list)
    take_back: list[KeyedRow] = field(default_factory=list)

    @property
    def changed(self) -> list[KeyedRow]:
        return self.let_through + self.take_back


def rows_needed(head: KeyedRow, gate: Gate, now: datetime) -> int:
    """Return how many runs `plan` must see of those in the group and stage that begin with `head`."""
    if head.stage == Stage.READY:
        return MAX_ROWS_NEEDED
    room = min(MAX_READY, _max_running(head, gate.max_running or UNLIMITED) - gate.running)
    if (rate := head.limit_max_per_second) and gate.row:
        spare = now + _LOOK_AHEAD - next_start(gate.row.paid_until, rate, now)
        room = min(room, int(spare.total_seconds() * rate + 1))
    return max(room, 0) + 1  # One more shows what the rest wait for.


def plan(
    runs: list[KeyedRow],
    gate: Gate,
    stalled_until: Mapping[str, float],
    paused_queues: Collection[str],
    now: datetime,
) -> Plan:
    """Return the changes for a key whose gate is locked."""
    runs = sorted(runs, key=lambda run: (run.lane, -run.priority, run.due_at, run.id))
    result = Plan(now + MAX_INTERVAL, {})
    lines: dict[str, list[KeyedRow]] = {"": runs}
    if len(groups := {run.group for run in runs}) > 1:
        result.stalled_until = {group: until for group, until in stalled_until.items() if group in groups}
        _find_stalls(runs, gate, result, now)
        lines = defaultdict(list)
        for run in runs:
            stalled = run.queue in paused_queues or _is_stalled(run, result, now)
            lines[run.group if stalled else ""].append(run)
    for line in lines.values():
        _plan_line(line, gate, result, now)
    if len(groups) > 1 and any(not _is_stalled(run, result, now) for run in result.let_through):
        result.check_at = min(result.check_at, now + _STALLED_AFTER)
    return result


def _find_stalls(runs: list[KeyedRow], gate: Gate, result: Plan, now: datetime) -> None:
    """Record the groups that have just stalled, and when the next may."""
    for run in runs:
        if run.stage != Stage.READY or _is_stalled(run, result, now):
            continue
        if _count_startable([run], gate, now)[0]:  # If not, it is the key that holds the run.
            first_since = max(run.ready_at.timestamp(), result.stalled_until.get(run.group, 0))
            left = _STALLED_AFTER - timedelta(seconds=now.timestamp() - first_since)
            if left > timedelta(0):
                result.check_at = min(result.check_at, now + left)
            else:
                result.stalled_until[run.group] = (now + _STALLED_FOR).timestamp()


def _is_stalled(run: KeyedRow, result: Plan, now: datetime) -> bool:
    return result.stalled_until.get(run.group, 0) > now.timestamp()


def _plan_line(line: list[KeyedRow], gate: Gate, result: Plan, now: datetime) -> None:
    """Add the changes that leave just the front of the line ready."""
    count, next_at = _count_startable(line, gate, now)
    result.let_through += [run for run in line[:count] if run.stage == Stage.LIMITED]
    result.take_back += [run for run in line[count:] if run.stage == Stage.READY]
    # The longer that ready runs go unclaimed, the less often it is worth looking.
    ready_since = (run.ready_at if run.stage == Stage.READY else now for run in line[:count])
    unclaimed = now - max(ready_since, default=now)
    if next_at:
        result.check_at = min(result.check_at, max(next_at, now + max(2 * unclaimed, MIN_INTERVAL)))
    elif count:
        result.check_at = min(result.check_at, now + max(unclaimed, _UNCLAIMED_INTERVAL))


def _count_startable(line: list[KeyedRow], gate: Gate, now: datetime) -> tuple[int, datetime | None]:
    """Return how many of the runs could start about now, and when to let the next one through.

    That time is None if no run is left, or if the next waits for another to start or end.
    """
    assert gate.row
    max_running, paid_until = gate.max_running or UNLIMITED, gate.row.paid_until
    last_rate = math.inf
    for count, run in enumerate(line):
        max_running = _max_running(run, max_running)
        if gate.running + count >= max_running:
            return count, None
        if count == MAX_READY:
            return count, now
        if rate := run.limit_max_per_second:
            if rate > last_rate:  # If it started first, the slower run's wait would begin again.
                return count, None
            paid_until, last_rate = next_start(paid_until, rate, now), rate
            if paid_until > now + _LOOK_AHEAD:
                return count, paid_until - _LOOK_AHEAD
    return len(line), None


def _max_running(run: KeyedRow, so_far: int) -> int:
    return min(so_far, run.limit_max_running or UNLIMITED)
