"""The worker's life: tell the database what has ended, claim more, wait; and stop when asked."""

import asyncio
import logging
import signal
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

from runs.conf import conf
from runs.db.engines.loop_connection import use_loop_connection
from runs.leases import ClaimRequest, Renewal
from runs.loop.presence import Presence
from runs.loop.tuning import MIN_STEP_SECONDS, tune_gc
from runs.models.states import Outcome, ProcessRole, Reason
from runs.worker.active_attempts import ActiveAttempts
from runs.worker.database_link import DatabaseLink, Exchange
from runs.worker.shutdown import Shutdown
from runs.worker.slots import Slots

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_THROTTLED_POLL_SECONDS = 0.04
_DEADLINES_EVERY = 0.05
_MOST_NAMED = 10


class Worker:
    def __init__(
        self, queues: Collection[str], concurrency: int | None = None, due_by: datetime | None = None
    ) -> None:
        """With `due_by`, it does what is due by then, and ends."""
        self._presence = Presence(ProcessRole.WORKER, queues, once=due_by is not None)
        self.name = self._presence.name
        self.queues, self.due_by = queues, due_by
        self._news = asyncio.Event()
        self._hand = ActiveAttempts(self.name, Slots(concurrency), self._news.set)
        self._desk = DatabaseLink(self._presence, self._pass_on_renewal)
        self._started = self._last_claim = time.monotonic()
        self._shutdown = Shutdown()

    async def run(self) -> bool:
        """Returns False if it had to exit with runs that it could not end or report."""
        self._loop = loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self.stop)
        loop.add_signal_handler(signal.SIGUSR1, self.drain)
        loop.add_signal_handler(signal.SIGUSR2, self.reload)
        if self.due_by is None:  # only now, for whoever reads this may send a signal
            queues = ",".join(sorted(self.queues))
            logger.info("Worker %s is running, on the queues %s.", self.name, queues)
        await self._hand.executors.start(warm=self.due_by is None)
        tune_gc()
        deadlines = asyncio.create_task(self._enforce_deadlines())
        with ThreadPoolExecutor(1, "database", initializer=use_loop_connection) as thread:
            try:
                return await self._serve(thread)
            finally:
                deadlines.cancel()
                await self._hand.executors.close()
                thread.submit(self._desk.close)

    def stop(self) -> None:
        """Claim no more, and soon interrupt the runs that will be tried again. Asked again, interrupt all."""
        self._shutdown.terminate()
        held = self._hand.held
        if self._shutdown.forced:
            logger.info("Stopping now. Interrupting %s.", _runs(held))
        else:
            logger.info(
                "Stopping. The runs in hand (%d) have %g s to finish.", len(held), conf.shutdown_seconds
            )
            if last_tries := [run_id for run_id, attempt in held.items() if not attempt.will_retry]:
                logger.info(
                    "Waiting for %s, which would not be tried again. A second signal interrupts all.",
                    _runs(last_tries),
                )
        self._news.set()

    def drain(self) -> None:
        """Claim no more, and let the runs in hand finish."""
        self._shutdown.drain()
        logger.info("Draining. Waiting for %s.", _runs(self._hand.held))
        self._news.set()

    def reload(self) -> None:
        self._hand.executors.reload()
        logger.info("Reloading. Tasks that begin from now on get the new code.")

    def _pass_on_renewal(self, renewal: Renewal, asked_at: float) -> None:
        self._loop.call_soon_threadsafe(self._hand.renewed, renewal, asked_at)

    async def _serve(self, thread: ThreadPoolExecutor) -> bool:
        hand = self._hand
        while not (self._shutdown.requested and hand.empty):
            self._news.clear()
            exchange = self._prepare()
            await asyncio.get_running_loop().run_in_executor(thread, self._desk.exchange, exchange)
            self._apply(exchange)
            if self._nothing_left(exchange):
                break
            if self._gives_up(exchange):
                return False
            await self._rest(exchange)
        return True

    def _prepare(self) -> Exchange:
        hand, demand = self._hand, None
        if not self._shutdown.requested:
            hand.resize_slots()
            wants = hand.slots.wants(time.monotonic())
            demand = ClaimRequest(self.name, self.queues, wants, hand.slots.shared, self.due_by)
        held = [attempt.lease for attempt in hand.held.values()]
        restorable = [attempt.lease for attempt in hand.held.values() if not attempt.exclusive]
        thorough = bool(self.due_by and not held)
        exchange = Exchange(hand.endings, hand.unspent, held, restorable, demand, thorough)
        hand.endings, hand.unspent = [], []
        return exchange

    def _apply(self, exchange: Exchange) -> None:
        hand = self._hand
        hand.endings += exchange.endings
        hand.unspent += exchange.unspent
        hand.forbid_retries(exchange.not_retried)
        if self._presence.draining and not self._shutdown.requested:
            self.drain()
        for run_id, reason in exchange.stops.items():
            hand.stop(run_id, Outcome.CANCELLED, Reason.in_words(reason))
        if exchange.haul:
            self._last_claim = time.monotonic()
            hand.accept(exchange.haul.claims, exchange.claimed_at, begin=not self._shutdown.requested)

    def _nothing_left(self, exchange: Exchange) -> bool:
        if not (exchange.thorough and exchange.haul and self._hand.empty):
            return False
        # Where cron starts a worker each tick, the next one takes over what a rate still holds back.
        return not exchange.haul.throttled or 0 < conf.tick_seconds < time.monotonic() - self._started

    def _gives_up(self, exchange: Exchange) -> bool:
        """Return whether to exit with work left. A result is worth waiting for: it still counts."""
        hand, down = self._hand, self._desk.chores.down_since is not None
        if self._shutdown.forced and hand.unkillable:
            return True
        if hand.held or exchange.haul:
            return False
        if self._shutdown.requested:
            return down and self._shutdown.abandons_reports(has_results=hand.has_results)
        if down and hand.has_results:
            return False
        # Whatever makes its claims fail: cron would start another each tick, and none would ever end.
        return self.due_by is not None and time.monotonic() > self._last_claim + conf.lease_seconds

    async def _rest(self, exchange: Exchange) -> None:
        throttled = exchange.haul is not None and exchange.haul.throttled
        with suppress(TimeoutError):
            async with asyncio.timeout(_THROTTLED_POLL_SECONDS if throttled else _POLL_SECONDS):
                await self._news.wait()
        if exchange.haul and not exchange.haul.filled:
            await asyncio.sleep(exchange.claimed_at + MIN_STEP_SECONDS - time.monotonic())

    async def _enforce_deadlines(self) -> None:
        hand = self._hand
        while True:
            await asyncio.sleep(_DEADLINES_EVERY if hand.held else 4 * _DEADLINES_EVERY)
            hand.enforce_deadlines()
            if not self._shutdown.requested:
                continue
            for run_id, attempt in list(hand.held.items()):
                if not hand.withdraw(run_id) and self._shutdown.interrupts(will_retry=attempt.will_retry):
                    hand.stop(run_id, Outcome.INTERRUPTED, "The worker was shut down.")


def _runs(run_ids: Collection[int]) -> str:
    """Name the first few of the runs, for the log."""
    if not run_ids:
        return "no run"
    named = ", ".join(map(str, sorted(run_ids)[:_MOST_NAMED]))
    more = len(run_ids) - _MOST_NAMED
    return f"run{'s' if len(run_ids) > 1 else ''} {named}" + (f" and {more:,} more" if more > 0 else "")
