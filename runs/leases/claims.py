"""Claiming: choose ready runs for a worker, within the limits, and lease them to it."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from runs import targets
from runs.conf import conf
from runs.context import Context
from runs.db import bulk, queries
from runs.db.transactions import bounded_atomic, lock_available_rows
from runs.limits.exclusive import exclusive_ids
from runs.limits.gate import Gate, save_gates
from runs.limits.queues import load_queues, lock_queue_gate
from runs.limits.throttles import lock_catch_up_gate
from runs.models import Attempt, Queue, Run
from runs.models.queue import ALL_QUEUES
from runs.models.states import Kind, Lane, Stage
from runs.models.typed_rows import ClaimRow
from runs.protocol import ClaimedRun, ClaimRequest, ClaimResult, Outcome
from runs.queue import stored_targets, transitions
from runs.secrets import decryption
from runs.targets.placeholders import SecretValues

# How long a worker leaves a run whose task it lacks to the others. It might otherwise always claim it first.
_MISSING_TASK_DELAY = timedelta(seconds=1)


def earliest_due(queues: Collection[str], since: datetime | None = None) -> datetime | None:
    """Return the earliest due time among the first ready runs of these queues. Idle workers poll this."""
    served = (group for group in queries.ready_groups(since) if group.queue in queues or ALL_QUEUES in queues)
    return min((group.due_at for group in served), default=None)


def claim(
    request: ClaimRequest, now: datetime, before_commit: Callable[[Sequence[ClaimedRun]], None] | None = None
) -> ClaimResult:
    """Lease ready runs and return them: on-time runs before catch-up, then by priority, due time and id.

    A commit can succeed and still raise. So `before_commit` gets the claims, for the caller to release then.
    """
    kinds = {kind for kind, capacity in request.capacity.items() if any(capacity)}
    groups = [group for group in queries.ready_groups(request.since) if group.kind in kinds]
    queues = load_queues(group.queue for group in groups).values()
    served = [queue for queue in queues if queue.is_served_by(request.queues) and not queue.paused]
    if not served:
        return ClaimResult()
    with bounded_atomic():
        gates = {q.name: lock_queue_gate(q, now) if q.limited else Gate(q, now) for q in served}
        picker = _Picker(request, gates, now)
        for lane in Lane:
            picker.pick(lane, [group for group in groups if group.lane == lane and group.queue in gates])
        save_gates(gates.values())
        expires_at = now + timedelta(seconds=conf.lease_seconds)
        bulk.update(Run, [transitions.claim(run, request.worker, now, expires_at) for run in picker.picked])
        # This comes before the commit, so that no attempt is spent if reading the secrets fails.
        claims = _for_worker(picker.picked, {queue.name: queue for queue in served})
        if before_commit:
            before_commit(claims)
    used_up = any(not picker.room[kind] for kind in {run.kind for run in picker.picked})
    return ClaimResult(claims, picker.throttled, used_up)


class _Picker:
    """Locks the first ready runs of each queue, and picks from them in order while slots and gates allow."""

    def __init__(self, request: ClaimRequest, queue_gates: dict[str, Gate], now: datetime) -> None:
        self._request, self._queue_gates, self._now = request, queue_gates, now
        self._free = {kind: capacity.free for kind, capacity in request.capacity.items()}
        self.room = {kind: capacity.free + capacity.ahead for kind, capacity in request.capacity.items()}
        self.picked: list[ClaimRow] = []
        self.throttled = False
        self._target_size = 0

    def pick(self, lane: int, groups: list[queries.ReadyGroup]) -> None:
        """Pick runs from the groups of one lane."""
        groups = [group for group in groups if self.room[group.kind]]
        lane_gates: list[Gate] = (
            [lock_catch_up_gate(self._now)] if groups and lane and conf.catchup_per_second else []
        )
        gates_of = {
            queue: [gate for gate in (self._queue_gates[queue], *lane_gates) if gate.room < 10**9]
            for queue, *_ in groups
        }
        candidates: list[ClaimRow] = []
        for queue, kind, *_ in groups:
            # Reading one run more than the gates allow shows whether they hold anything back.
            limit = min([self.room[kind], *(gate.room + 1 for gate in gates_of[queue])])
            candidates += lock_available_rows(self._ready(queue, kind, lane), ClaimRow, limit)
        for run in sorted(candidates, key=lambda run: (-run.priority, run.due_at, run.id)):
            gates = gates_of[run.queue]
            if gates and (full := [gate for gate in gates if not gate.room]):
                self.throttled |= all(gate.opens_soon for gate in full)
            elif self.room[run.kind] and (self._free[run.kind] > 0 or _may_claim_ahead(run, gates)):
                self._add(run, gates)
            else:  # No later run may overtake this one.
                self.room |= dict.fromkeys(self._kinds_sharing_slots(run.kind), 0)
        save_gates(lane_gates)

    def _ready(self, queue: str, kind: str, lane: int) -> QuerySet[Run]:
        request, now = self._request, self._now
        due_by = request.due_by or now  # Runs that are fired ahead are ready before they are due.
        runs = Run.objects.filter(stage=Stage.READY, queue=queue, kind=kind, lane=lane, due_at__lte=due_by)
        if request.since:
            runs = runs.filter(due_at__gte=request.since)
        if request.skip_lost:
            latest = Attempt.objects.filter(run_id=OuterRef("id"), number=OuterRef("attempt"))
            runs = runs.filter(Q(attempt=0) | ~Exists(latest.filter(outcome=Outcome.LOST)))
        if request.defer_missing_tasks:
            just_ready = Q(ready_at__gt=now - _MISSING_TASK_DELAY, worker=request.worker)
            runs = runs.exclude(just_ready, task_missing_since__isnull=False)
        # Runs whose deadlines have passed are left to `sweep_missed`.
        in_time = runs.exclude(miss_at__lt=load_queues([queue])[queue].clock(now))
        return in_time.order_by("-priority", "due_at", "id")

    def _add(self, run: ClaimRow, gates: list[Gate]) -> None:
        self.picked.append(run)
        for kind in self._kinds_sharing_slots(run.kind):
            self._free[kind] -= 1
            # With shared slots, runs may wait only behind their own kind: each executor counts its own.
            self.room[kind] = self.room[kind] - 1 if kind == run.kind else max(0, self._free[kind])
        for gate in gates:
            gate.started += 1
        self._target_size += run.stored_target_size or 0
        if self._target_size >= stored_targets.BATCH_SIZE:
            self.room = dict.fromkeys(self.room, 0)

    def _kinds_sharing_slots(self, kind: str) -> Collection[str]:
        return self._free.keys() if self._request.shared_slots else (kind,)


def _may_claim_ahead(run: ClaimRow, gates: list[Gate]) -> bool:
    """Return whether the run may wait in the worker for a slot.

    A last attempt may not, since a crash would fail it unstarted. Nor may a limited run: limits count starts.
    """
    return run.attempts_spent + 1 < run.max_attempts and not gates and stored_targets.may_claim_ahead(run)


def _for_worker(runs: list[ClaimRow], queues: dict[str, Queue]) -> list[ClaimedRun]:
    texts = stored_targets.texts_of(runs)
    secrets_by_run = _secrets_for(runs, texts)
    parsed = {text: _parse_target(text) for text in set(texts)}
    return [
        ClaimedRun(
            Context(str(run.idempotency_key), run.id, run.job_id, run.scheduled_for, run.attempt + 1),
            parsed[text],
            secrets_by_run.get(run.id),
            run.kind,
            run.timeout_seconds,
            run.stop_grace_seconds,
            exclusive=bool(exclusive_ids([run], queues, ())),
            retry_if_interrupted=run.max_attempts > 1,
        )
        for run, text in zip(runs, texts, strict=True)
    ]


def _parse_target(target_json: str) -> dict[str, Any]:
    try:
        return dict(json.loads(target_json))
    except (ValueError, TypeError, RecursionError):
        return {}  # The executor fails this run, and the rest of the batch goes on.


def _secrets_for(runs: Sequence[ClaimRow], texts: list[str]) -> dict[int, SecretValues]:
    """Return by run id the secrets that the targets name, since an executor cannot read the database."""
    named = {text: names for text in set(texts) if (names := targets.secret_names_in_json(text))}
    if not named:
        return {}
    with_secrets = [
        (run, named[text])
        for run, text in zip(runs, texts, strict=True)
        if text in named and run.kind != Kind.PYTHON
    ]
    wanted: dict[int, set[str]] = defaultdict(set)
    for run, names in with_secrets:
        wanted[run.team_id].update(names)
    decrypted = decryption.decrypt_for_teams(wanted)
    return {run.id: decrypted[run.team_id].only(names) for run, names in with_secrets}
