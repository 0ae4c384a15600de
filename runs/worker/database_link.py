"""A worker's dealings with the database, one exchange at a time, on a thread of their own."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django import db

from runs import leases, queue
from runs.conf import conf
from runs.db import clock
from runs.db.scan_cursor import ScanCursor
from runs.executors.base import AttemptResult
from runs.leases import Claim, ClaimRequest, ClaimResult, Lease, Renewal, Report
from runs.loop.presence import Presence
from runs.loop.queue_steps import queue_steps, reconnect_grace_seconds
from runs.loop.runner import Loop

_STOPS_EVERY = 0.5
_DEFER_MISSING_SECONDS = 120  # longer than the delay of any run whose task was missing here
_FOLD_EVERY = 10  # schedulers do it sooner, and a fleet has many more workers


@dataclass
class Exchange:
    """Filled in as it goes. What is left in `endings` and `unspent` is still to be told."""

    endings: list[tuple[Lease, AttemptResult]]
    unspent: list[Lease]
    held: list[Lease]
    restorable: list[Lease]  # those of `held` that go on even if they were declared lost
    demand: ClaimRequest | None  # None once the worker claims no more
    thorough: bool = False  # do all the upkeep first, so that claiming nothing means that nothing is due

    not_retried: set[int] = field(default_factory=set)
    stops: dict[int, str] = field(default_factory=dict)
    haul: ClaimResult | None = None
    claimed_at: float = 0


class _Outdated(Exception):
    """Rolls back a claim that began before an outage."""


class DatabaseLink:
    def __init__(self, presence: Presence, on_renewal: Callable[[Renewal, float], None]) -> None:
        """`on_renewal` is called at once, on this thread: the rest of the exchange may take long."""
        self.chores = Loop([presence.step(), *queue_steps(roll_up_every=_FOLD_EVERY)])
        self._presence, self._on_renewal = presence, on_renewal
        self._floor = ScanCursor()
        self._renew_at = self._stops_at = 0.0
        self._skip_lost_until = self._defer_missing_tasks_until = 0.0
        self._looked_at: float | None = None  # when a look for ready runs last succeeded

    def exchange(self, exchange: Exchange) -> None:
        """Each part is safe to repeat, and one that fails does not keep the others from being tried."""
        for part, wanted in (
            (self._renew, exchange.held and self._renew_at <= time.monotonic()),
            (self._finish, exchange.endings),
            (self._release, exchange.unspent),
            (self._ask_for_stops, exchange.held and self._stops_at <= time.monotonic()),
        ):
            if wanted and not self.chores.backing_off:
                with self.chores.catch_failures():
                    part(exchange)
        if not (exchange.demand or self._presence.draining):
            self._presence.draining = True
            self.chores.run_soon(self._presence.heartbeat)
        if exchange.demand and self._was_away() and not self.chores.backing_off:
            with self.chores.catch_failures():
                self._prepare_to_claim(exchange.demand)
        self._presence.running = len(exchange.held)
        self.chores.run_due()
        if exchange.demand and not self.chores.backing_off:
            with self.chores.catch_failures():
                self._claim(exchange, exchange.demand)

    def close(self) -> None:
        if self.chores.down_since is None:
            self._presence.leave()
        db.connections.close_all()

    def _renew(self, exchange: Exchange) -> None:
        # Read before the database's clock, so that the worker's idea of a lease ends no later than the lease.
        asked_at = time.monotonic()
        renewal = leases.renew(exchange.held, clock.now(), exchange.restorable)
        self._on_renewal(renewal, asked_at)
        if len(renewal.renewed) + len(renewal.lost) == len(exchange.held):
            self._renew_at = asked_at + conf.lease_seconds / 4

    def _finish(self, exchange: Exchange) -> None:
        now, moment = clock.now(), time.monotonic()

        def instant(monotonic: float) -> datetime:
            return now - timedelta(seconds=moment - monotonic)

        reports = [
            Report(lease, end, instant(end.began), instant(end.ended)) for lease, end in exchange.endings
        ]
        if any(ending.task_missing for _, ending in exchange.endings):
            self._defer_missing_tasks_until = moment + _DEFER_MISSING_SECONDS
        again = leases.finish(reports, now)
        exchange.endings = [(lease, ending) for lease, ending in exchange.endings if lease.run_id in again]
        self.chores.run_soon(queue.pass_turns)

    def _release(self, exchange: Exchange) -> None:
        again = leases.release(exchange.unspent, clock.now())
        exchange.unspent = [lease for lease in exchange.unspent if lease.run_id in again]

    def _ask_for_stops(self, exchange: Exchange) -> None:
        run_ids = [lease.run_id for lease in exchange.held]
        exchange.stops, exchange.not_retried = leases.stop_requests(run_ids), leases.retry_forbidden(run_ids)
        self._stops_at = time.monotonic() + _STOPS_EVERY

    def _claim(self, exchange: Exchange, demand: ClaimRequest) -> None:
        if exchange.thorough:
            self.chores.run_all(clock.now())
        exchange.claimed_at = time.monotonic()
        floor = None if demand.due_by else self._floor.get()  # a worker that is to end must miss nothing
        head = leases.earliest_due(demand.queues, floor)
        took = time.monotonic() - exchange.claimed_at
        if self._was_away():  # The chores or that query may have hung.
            self._prepare_to_claim(demand)
        self._looked_at = time.monotonic()
        if head is None and floor is None and not self._floor.is_slow(took):
            exchange.haul = ClaimResult()
            return
        now = clock.now()
        self._floor.update(floor, took, head, now)
        if head is None or self._presence.check_for_drain():
            exchange.haul = ClaimResult()
            return
        demand = demand._replace(
            since=None if demand.due_by else self._floor.get(),
            skip_lost=time.monotonic() < self._skip_lost_until,
            defer_missing_tasks=time.monotonic() < self._defer_missing_tasks_until,
        )
        exchange.haul = self._claim_safely(exchange, demand, now)

    def _claim_safely(self, exchange: Exchange, demand: ClaimRequest, now: datetime) -> ClaimResult:
        """Claim, in a way that an outage in the middle of it costs no run an attempt."""
        unconfirmed: list[Claim] = []

        def before_commit(claims: list[Claim]) -> None:
            # Runs may have been declared lost while this claim hung, and their workers are just returning.
            if self._was_away() and not demand.skip_lost and any(work.attempt > 1 for work, *_ in claims):
                raise _Outdated
            unconfirmed.extend(claims)

        try:
            return leases.claim(demand, now, before_commit)
        except _Outdated:
            return ClaimResult(throttled=True)
        except db.Error:
            # The commit may have gone through. Releasing is harmless if it did not, and the runs
            # are then claimed anew with no attempt spent.
            exchange.unspent += [Lease(work.run_id, work.attempt, demand.worker) for work, *_ in unconfirmed]
            raise

    def _was_away(self) -> bool:
        """Return whether this worker is new, or was cut off or frozen for long enough to lose leases."""
        return self._looked_at is None or time.monotonic() - self._looked_at > conf.lease_seconds / 2

    def _prepare_to_claim(self, demand: ClaimRequest) -> None:
        """Prepare for the first claim after a start or an outage.

        Call it before the heartbeat, which would make this worker's queues look served all along.
        """
        queue.hold_unserved_pile_ups(demand.queues, clock.now())
        if self._looked_at is not None:  # Other workers may have been cut off too, and will soon return.
            self._skip_lost_until = time.monotonic() + reconnect_grace_seconds()
        self._looked_at = time.monotonic()
