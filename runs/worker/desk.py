"""A worker's dealings with the database, one exchange at a time, on a thread of their own."""

import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django import db

from runs import clock, leases, queue
from runs.conf import conf
from runs.executors.base import Ending
from runs.floor import Floor
from runs.leases import Demand, Haul, Lease, Report
from runs.loop import Chores
from runs.presence import Presence
from runs.upkeep import upkeep

_STOPS_EVERY = 0.5
_FOLD_EVERY = 10  # schedulers do it sooner, and a fleet has many more workers


@dataclass
class Exchange:
    """Filled in as it goes. What is left in `endings` and `unspent` is still to be told."""

    endings: list[tuple[Lease, Ending]]
    unspent: list[Lease]
    held: list[Lease]
    demand: Demand | None
    thorough: bool = False  # do all the upkeep first, so that claiming nothing means that nothing is due

    renewed: set[int] = field(default_factory=set)
    renewed_at: float = 0
    lost: set[int] = field(default_factory=set)
    stops: dict[int, str] = field(default_factory=dict)
    haul: Haul | None = None
    claimed_at: float = 0


class Desk:
    def __init__(self, presence: Presence) -> None:
        self.chores = Chores([presence.chore(), *upkeep(fold_every=_FOLD_EVERY)])
        self._presence = presence
        self._floor = Floor()
        self._renew_at = self._stops_at = 0.0

    def exchange(self, exchange: Exchange) -> None:
        """Each part is safe to repeat, and one that fails does not keep the others from being tried."""
        for part, wanted in (
            (self._renew, exchange.held and self._renew_at <= time.monotonic()),
            (self._finish, exchange.endings),
            (self._release, exchange.unspent),
            (self._ask_for_stops, exchange.held and self._stops_at <= time.monotonic()),
        ):
            if wanted and not self.chores.resting:
                with self.chores.surviving():
                    part(exchange)
        if exchange.demand:
            self._presence.running = len(exchange.held)
            self.chores.do_due()
        if exchange.demand and not self.chores.resting:
            with self.chores.surviving():
                self._claim(exchange, exchange.demand)

    def close(self) -> None:
        if self.chores.down_since is None:
            self._presence.leave()
        db.connections.close_all()

    def _renew(self, exchange: Exchange) -> None:
        # Read before the database's clock, so that the worker's idea of a lease ends no later than the lease.
        exchange.renewed_at = time.monotonic()
        exchange.renewed, exchange.lost = leases.renew(exchange.held, clock.now())
        if len(exchange.renewed) + len(exchange.lost) == len(exchange.held):
            self._renew_at = exchange.renewed_at + conf.lease_seconds / 4

    def _finish(self, exchange: Exchange) -> None:
        now, moment = clock.now(), time.monotonic()

        def instant(monotonic: float) -> datetime:
            return now - timedelta(seconds=moment - monotonic)

        reports = [
            Report(lease, end, instant(end.began), instant(end.ended)) for lease, end in exchange.endings
        ]
        again = leases.finish(reports, now)
        exchange.endings = [(lease, ending) for lease, ending in exchange.endings if lease.run_id in again]
        self.chores.hasten(queue.pass_turns)

    def _release(self, exchange: Exchange) -> None:
        again = leases.release(exchange.unspent, clock.now())
        exchange.unspent = [lease for lease in exchange.unspent if lease.run_id in again]

    def _ask_for_stops(self, exchange: Exchange) -> None:
        exchange.stops = leases.stop_requests([lease.run_id for lease in exchange.held])
        self._stops_at = time.monotonic() + _STOPS_EVERY

    def _claim(self, exchange: Exchange, demand: Demand) -> None:
        if exchange.thorough:
            self.chores.do_all(clock.now())
        exchange.claimed_at = time.monotonic()
        floor = None if demand.due_by else self._floor.get()  # a worker that is to end must miss nothing
        head = leases.head(demand.queues, floor)
        took = time.monotonic() - exchange.claimed_at
        if head is None and floor is None and not self._floor.is_slow(took):
            exchange.haul = Haul()
            return
        now = clock.now()
        self._floor.note(floor, took, head, now)
        since = None if demand.due_by else self._floor.get()
        exchange.haul = leases.claim(demand._replace(since=since), now) if head else Haul()
