"""The attempts that a worker holds, and their deadlines. It runs on the event loop and needs no database."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from runs.conf import conf
from runs.deadlines import TaskScheduler
from runs.executors.base import AttemptResult
from runs.executors.executor_set import ExecutorSet
from runs.leases import Claim, Lease, Renewal
from runs.models.states import Kind, Outcome
from runs.worker.slots import Slots

logger = logging.getLogger(__name__)

# With a lease of 30 s, an exclusive attempt is asked to stop at 27 s, and killed at 29 s.
_MARGIN_SHARE, _GRACE_SHARE, _LEAST_MARGIN = 1 / 30, 2 / 30, 0.3
_AHEAD_WAITS = 0.5  # seconds that a run claimed ahead may wait before it is handed back
_LONG_COMMAND_SECONDS = 2.0
_KILL_WAITS = 10.0
_OTHERS_WAIT = 60.0  # for a child that is starting, or has frozen


@dataclass(slots=True)
class _Attempt:
    lease: Lease
    claim: Claim
    will_retry: bool
    exclusive: bool
    leased_at: float
    lease_seconds: float
    hand_back_at: float | None  # None once it has begun
    began_at: float = math.inf
    kill_at: float = math.inf  # set once it is being stopped

    @property
    def lease_ends(self) -> float:
        """Return when an exclusive attempt must be dead: a little before the reaper could give it away."""
        return self.leased_at + self.lease_seconds - max(_LEAST_MARGIN, self.lease_seconds * _MARGIN_SHARE)

    @property
    def gives_up_at(self) -> float:
        """Return when to ask it to stop, if the lease has not been renewed."""
        return self.lease_ends - min(self.claim.stop_grace_seconds, self.lease_seconds * _GRACE_SHARE)


class ActiveAttempts:
    def __init__(self, worker: str, slots: Slots, on_news: Callable[[], None]) -> None:
        self.worker, self.slots, self._on_news = worker, slots, on_news
        self.executors = ExecutorSet(slots.by_kind, self)
        self.held: dict[int, _Attempt] = {}
        self.endings: list[tuple[Lease, AttemptResult]] = []  # for the database to hear of
        self.unspent: list[Lease] = []
        self._timeouts = TaskScheduler()
        self._missing_tasks: set[str] = set()

    @property
    def empty(self) -> bool:
        return not (self.held or self.endings or self.unspent)

    @property
    def has_results(self) -> bool:
        """Return whether a run would be repeated, or fail for nothing, if the reports were dropped."""
        cut_short = (Outcome.INTERRUPTED, Outcome.LOST)
        return bool(self.unspent) or any(ending.outcome not in cut_short for _, ending in self.endings)

    @property
    def unkillable(self) -> bool:
        """Return whether all that is left has outlived SIGKILL, as a process stuck in I/O can."""
        killed_by = time.monotonic() - _KILL_WAITS
        return bool(self.held) and all(attempt.kill_at < killed_by for attempt in self.held.values())

    def accept(self, claims: Iterable[Claim], leased_at: float, *, begin: bool) -> None:
        now = time.monotonic()
        # A release whose answer was lost is sent again, and would hit a new claim of the same attempt.
        releasing = set(self.unspent)
        for claim in claims:
            work = claim.work
            lease = Lease(work.run_id, work.attempt, self.worker)
            attempt = _Attempt(
                lease, claim, claim.will_retry, claim.exclusive, leased_at, conf.lease_seconds, None
            )
            # This worker may have been frozen since it claimed, or still hold a lost attempt of the run.
            if not begin or attempt.gives_up_at <= now or work.run_id in self.held or lease in releasing:
                self.unspent.append(lease)
                continue
            attempt.hand_back_at = now + (_OTHERS_WAIT if self.slots.take(claim.kind) else _AHEAD_WAITS)
            self.held[work.run_id] = attempt
            self.executors[claim.kind].submit(work)

    def renewed(self, renewal: Renewal, leased_at: float) -> None:
        for run_id in self.held.keys() & renewal.renewed:
            attempt = self.held[run_id]
            attempt.leased_at, attempt.exclusive = leased_at, run_id in renewal.exclusive
            attempt.lease_seconds = renewal.exclusive.get(run_id, conf.lease_seconds)
        for run_id in self.held.keys() & renewal.lost:
            # Another attempt may be running already, and an exclusive one must not share its time with it.
            grace = 0 if self.held[run_id].exclusive else math.inf
            self.stop(run_id, Outcome.LOST, "The lease had run out.", grace)

    def forbid_retries(self, run_ids: Iterable[int]) -> None:
        for run_id in self.held.keys() & run_ids:
            self.held[run_id].will_retry = False

    def stop(self, run_id: int, outcome: str, error: str, longest_grace: float = math.inf) -> None:
        """End an attempt; or, if its target has not begun, hand the run back with the attempt unspent."""
        if run_id not in self.held or self.withdraw(run_id):
            return
        attempt = self.held[run_id]
        grace = max(0, min(attempt.claim.stop_grace_seconds, longest_grace))
        if (kill_at := time.monotonic() + grace) < attempt.kill_at:
            attempt.kill_at = kill_at
            self.executors[attempt.claim.kind].stop(run_id, outcome, error, grace)

    def withdraw(self, run_id: int) -> bool:
        attempt = self.held[run_id]
        if attempt.hand_back_at is None or not self.executors[attempt.claim.kind].withdraw(run_id):
            return False
        self.unspent.append(self._drop(run_id).lease)
        return True

    def enforce_deadlines(self) -> None:
        """On this machine's own clock, so that it holds while the database is out of reach."""
        now = time.monotonic()
        for run_id in self._timeouts.pop_ready_tasks(now, len(self.held)):
            limit = self.held[run_id].claim.timeout_seconds
            self.stop(run_id, Outcome.TIMED_OUT, f"It was stopped at its timeout of {limit:g} s.")
        for run_id, attempt in list(self.held.items()):
            unrenewed = attempt.gives_up_at <= now
            if unrenewed and attempt.exclusive:
                error = "The worker could not renew its lease in time, and stopped it."
                self.stop(run_id, Outcome.LOST, error, attempt.lease_ends - now)
            elif attempt.hand_back_at is not None and (unrenewed or attempt.hand_back_at <= now):
                self.withdraw(run_id)

    def resize_slots(self) -> None:
        since = time.monotonic() - _LONG_COMMAND_SECONDS
        long = (attempt for attempt in self.held.values() if attempt.began_at < since)
        self.slots.make_room(sum(attempt.claim.kind == Kind.COMMAND for attempt in long))
        self.executors[Kind.COMMAND].slots = self.slots.by_kind[Kind.COMMAND]

    def began(self, run_id: int, at: float) -> None:
        attempt = self.held[run_id]
        attempt.hand_back_at, attempt.began_at = None, at
        if attempt.claim.timeout_seconds is not None:
            self._timeouts.add_task(run_id, at + attempt.claim.timeout_seconds)

    def ended(self, run_id: int, ending: AttemptResult) -> None:
        attempt = self._drop(run_id)
        self.slots.finished(attempt.claim.kind, ending.began, ending.ended)
        self.endings.append((attempt.lease, ending))
        if ending.task_missing and (task := attempt.claim.work.target["task"]) not in self._missing_tasks:
            self._missing_tasks.add(task)
            logger.warning("This worker lacks the task %s. Its runs wait for a worker that has it.", task)

    def _drop(self, run_id: int) -> _Attempt:
        attempt = self.held.pop(run_id)
        if attempt.hand_back_at is None:
            self._timeouts.remove_task(run_id)
        if self.slots.give_back(attempt.claim.kind):  # until then the next poll will do, with a fuller batch
            self._on_news()
        return attempt
