"""Waiting to running."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet

from runs.conf import conf
from runs.db import bulk, clock
from runs.db.transactions import bounded_atomic, lock_available
from runs.executors.base import ClaimedRun
from runs.leases.renewals import is_exclusive
from runs.leases.run_secrets import secrets_for
from runs.limits.queues import CatchUpGate, QueueGate, load_queues
from runs.models import Attempt, Queue, Run
from runs.models.queue import ALL_QUEUES
from runs.models.states import Lane, Outcome, Stage, Status
from runs.targets.placeholders import SecretValues

_FIELDS = (
    *("id", "job_id", "idempotency_key", "scheduled_for", "due_at", "started_at", "queue", "priority"),
    *("team_id", "kind", "target_json", "timeout_seconds", "attempt", "attempts_spent", "max_attempts"),
    *("stop_grace_seconds", "overlap"),
)
# How long a worker leaves a run whose task it lacks to the others. It might otherwise always claim it first.
_HEAD_START = timedelta(seconds=1)


class Capacity(NamedTuple):
    free: int  # slots in which a run would begin at once
    ahead: int = 0  # further runs, to wait in the worker for a moment


class ClaimRequest(NamedTuple):
    worker: str
    queues: Collection[str]  # may hold ALL_QUEUES
    wants: Mapping[str, Capacity]  # by kind of target
    shared: bool = False  # whether the free slots are the same ones for all kinds
    due_by: datetime | None = None
    since: datetime | None = None  # a runs.db.scan_cursor.ScanCursor
    skip_lost: bool = False  # pass over runs whose latest attempt was lost: its worker may yet return
    defer_missing_tasks: bool = False  # let others try first the runs whose tasks this worker lacked


class Claim(NamedTuple):
    work: ClaimedRun
    kind: str
    timeout_seconds: float | None
    stop_grace_seconds: float
    exclusive: bool
    will_retry: bool  # whether the run would be tried again after an interruption


@dataclass
class ClaimResult:
    claims: list[Claim] = field(default_factory=list)
    throttled: bool = False  # more are ready, and only a rate holds them back
    filled: bool = False  # it is all that was wanted of some kind, so more may be ready


def earliest_due(queues: Collection[str], since: datetime | None = None) -> datetime | None:
    """The earliest due time at the head of any ready lane of these queues. All that an idle worker asks."""
    dues = (due_at for queue, _, _, due_at in _heads(since) if queue in queues or ALL_QUEUES in queues)
    return min(map(clock.from_sql, dues), default=None)


def _heads(since: datetime | None) -> Iterator[tuple[Any, ...]]:
    ready = f"stage = '{Stage.READY}'" + (" AND due_at >= %s" if since else "")
    params = [connection.ops.adapt_datetimefield_value(since)] if since else []
    return bulk.groups(Run, ready, ["queue", "kind", "lane"], params, ["priority DESC", "due_at"])


def claim(
    demand: ClaimRequest, now: datetime, before_commit: Callable[[list[Claim]], None] | None = None
) -> ClaimResult:
    """Lease ready runs: on time before catching up, then by priority, due time and id.

    A commit can succeed and still raise, so `before_commit` tells the caller what it may then hold.
    """
    groups = [
        (queue, kind, lane)
        for queue, kind, lane, _ in _heads(demand.since)
        if any(demand.wants.get(kind, ()))
    ]
    settings = load_queues(queue for queue, _, _ in groups)
    serving = {
        name: queue
        for name, queue in settings.items()
        if queue.is_served_by(demand.queues) and not queue.paused
    }
    if not serving:
        return ClaimResult()
    with bounded_atomic():
        picker = _Picker(demand, {name: QueueGate(queue, now) for name, queue in serving.items()}, now)
        for lane in Lane:
            picker.pick(
                lane, [(queue, kind) for queue, kind, its in groups if its == lane and queue in serving]
            )
        picker.close()
        lease = {
            "status": Status.RUNNING,
            "stage": "",
            "miss_at": None,
            "worker": demand.worker,
            "claimed_at": now,
            "lease_expires_at": now + timedelta(seconds=conf.lease_seconds),
        }
        # The attempt counts from here, or a run that kills its worker would go round for ever.
        bulk.update(Run, [_next_attempt(run, now) | lease for run in picker.picked])
        secrets = secrets_for(picker.picked)  # before the commit: if this fails, no attempt is spent
        targets = {text: _parse(text) for text in {run.target_json for run in picker.picked}}
        claims = [
            _claim(run, targets[run.target_json], secrets.get(run.id), picker.gates[run.queue].queue)
            for run in picker.picked
        ]
        if before_commit:
            before_commit(claims)
    filled = any(not picker.room[kind] for kind in {run.kind for run in picker.picked})
    return ClaimResult(claims, picker.throttled, filled)


class _Picker:
    """Locks the heads of the ready lanes, and takes from them in order while slots and limits allow."""

    def __init__(self, demand: ClaimRequest, gates: dict[str, QueueGate], now: datetime) -> None:
        self.demand, self.gates, self.now = demand, gates, now
        self.free = {kind: want.free for kind, want in demand.wants.items()}
        self.room = {kind: want.free + want.ahead for kind, want in demand.wants.items()}
        self.picked: list[Any] = []
        self.throttled = False

    def pick(self, lane: int, heads: list[tuple[str, str]]) -> None:
        heads = [(queue, kind) for queue, kind in heads if self.room[kind]]
        catch_up = CatchUpGate(self.now) if heads and lane == Lane.CATCH_UP else None
        candidates = []
        for queue, kind in heads:
            allowed = min(gate.room for gate in self._gates(queue, catch_up))
            # One more than is allowed shows whether anything is being held back.
            candidates += lock_available(self._head(queue, kind, lane), min(self.room[kind], allowed + 1))
        for run in sorted(candidates, key=lambda run: (-run.priority, run.due_at, run.id)):
            gates = self._gates(run.queue, catch_up)
            if shut := [gate for gate in gates if not gate.room]:
                self.throttled |= all(gate.opens_soon for gate in shut)
            elif self.room[run.kind] and (self.free[run.kind] > 0 or _may_wait(run, gates)):
                self._take(run, gates)
            else:
                self.room |= dict.fromkeys(self._rivals(run.kind), 0)  # nothing overtakes it
        if catch_up:
            catch_up.close()

    def close(self) -> None:
        for gate in self.gates.values():
            gate.close()

    def _gates(self, queue: str, catch_up: CatchUpGate | None) -> list[QueueGate | CatchUpGate]:
        return [self.gates[queue], catch_up] if catch_up else [self.gates[queue]]

    def _head(self, queue: str, kind: str, lane: int) -> QuerySet[Run, Any]:
        due_by = self.demand.due_by or self.now  # a crowd is made ready some seconds ahead
        runs = Run.objects.filter(stage=Stage.READY, queue=queue, kind=kind, lane=lane, due_at__lte=due_by)
        if self.demand.since:
            runs = runs.filter(due_at__gte=self.demand.since)
        if self.demand.skip_lost:
            lost = Attempt.objects.filter(
                run_id=OuterRef("id"), number=OuterRef("attempt"), outcome=Outcome.LOST
            )
            runs = runs.filter(Q(attempt=0) | ~Exists(lost))
        if self.demand.defer_missing_tasks:
            just_ready = Q(ready_at__gt=self.now - _HEAD_START, worker=self.demand.worker)
            runs = runs.exclude(just_ready, task_missing_since__isnull=False)
        in_time = runs.exclude(miss_at__lt=self.gates[queue].queue.clock(self.now))  # the sweep has the rest
        return in_time.order_by("-priority", "due_at", "id").values_list(*_FIELDS, named=True)

    def _take(self, run: Any, gates: list[QueueGate | CatchUpGate]) -> None:
        self.picked.append(run)
        for kind in self._rivals(run.kind):
            self.free[kind] -= 1
            # With shared slots, runs may wait only behind their own kind: an executor counts no other.
            self.room[kind] = self.room[kind] - 1 if kind == run.kind else max(0, self.free[kind])
        for gate in gates:
            gate.passed += 1

    def _rivals(self, kind: str) -> Collection[str]:
        """The kinds that use the same slots."""
        return self.free.keys() if self.demand.shared else (kind,)


def _may_wait(run: Any, gates: list[QueueGate | CatchUpGate]) -> bool:
    """A limit is on starts, not claims. And a crash must not fail a run that never began."""
    return run.attempts_spent + 1 < run.max_attempts and not any(gate.limited for gate in gates)


def _next_attempt(run: Any, now: datetime) -> dict[str, Any]:
    return {
        "id": run.id,
        "attempt": run.attempt + 1,
        "attempts_spent": run.attempts_spent + 1,
        "started_at": run.started_at or now,
    }


def _claim(run: Any, target: dict[str, Any], secrets: SecretValues | None, queue: Queue) -> Claim:
    work = ClaimedRun(
        run.id, run.job_id, str(run.idempotency_key), run.scheduled_for, run.attempt + 1, target, secrets
    )
    exclusive = is_exclusive(run.overlap, queue)
    return Claim(work, run.kind, run.timeout_seconds, run.stop_grace_seconds, exclusive, run.max_attempts > 1)


def _parse(target_json: str) -> dict[str, Any]:
    try:
        return dict(json.loads(target_json))
    except (ValueError, TypeError, RecursionError):
        return {}  # the executor fails this run; the rest of the batch goes on
