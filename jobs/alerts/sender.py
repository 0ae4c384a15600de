"""Sends alerts and heartbeats on threads, so that a slow receiver never keeps a job from being fired."""

import logging
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import datetime

from jobs.alerts import channels, outbox
from jobs.alerts.messages import AlertMessage
from jobs.models import Channel
from jobs.monitoring import health
from runs.conf import conf
from runs.db import clock
from runs.db.transactions import bounded_atomic
from runs.limits.throttles import lock_throttle
from runs.loop.runner import LoopStep
from runs.loop.work_probes import WorkProbe
from runs.secrets import decryption
from runs.targets import placeholders

logger = logging.getLogger(__name__)

_MAX_IN_FLIGHT = 32
# During an outage, leases expire on alerts that did arrive. Their senders get this long to record that.
_OUTAGE_GRACE_SECONDS = 2.0


class AlertSender:
    """Sends on a pool of threads. Only the caller's thread uses the database."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MAX_IN_FLIGHT + 1, "alert-sender")
        self._sending: dict[Future[str], AlertMessage] = {}
        self._heartbeat: Future[str] | None = None

    def loop_steps(self) -> list[LoopStep]:
        heartbeat = [LoopStep(self.send_heartbeat, conf.lease_seconds / 6)] if conf.heartbeat_url else []
        due = WorkProbe(outbox.PENDING, "due_at")
        send = LoopStep(self.dispatch, 0.5, probe=due, background=True, after_outage=_OUTAGE_GRACE_SECONDS)
        return [send, *heartbeat]

    @property
    def has_results(self) -> bool:
        return any(future.done() for future in self._sending)

    def dispatch(self, now: datetime) -> int:
        """Start sending the alerts that are due, and return how many messages that is."""
        free = _MAX_IN_FLIGHT - len(self._sending)
        messages = outbox.lease_messages(now, free, in_flight=self._sending.values()) if free else []
        for message in messages:
            if message.first.channel == Channel.EMAIL:
                future = self._threads.submit(channels.send_email, message)
            else:
                names = placeholders.secret_names_in(message.first.address)
                values = decryption.decrypt_for_team(message.first.team_id, names)
                future = self._threads.submit(channels.send_webhook, message, values)
            self._sending[future] = message
        return len(messages)

    def collect(self, now: datetime) -> None:
        """Record the results of the tries that have ended."""
        for future, message in list(self._sending.items()):
            if future.done():
                outbox.record_result(message, error := _error_of(future), now)
                del self._sending[future]
                if error:
                    alert = message.first
                    extra = {"job": alert.job_id, "alert": alert.pk}
                    logger.warning("An alert did not reach %s. %s", alert.safe_address, error, extra=extra)

    def send_heartbeat(self, now: datetime) -> int:
        """Call the heartbeat URL if scheduling is healthy: once per lease, across all schedulers."""
        if self._heartbeat and not self._heartbeat.done():
            return 0
        with bounded_atomic():
            throttle, rate = lock_throttle("heartbeat"), 1 / conf.lease_seconds
            if not throttle or not throttle.starts_allowed(rate, now) or health.problems(now):
                return 0
            throttle.pay(1, rate, now)
            throttle.save()
        self._heartbeat = self._threads.submit(channels.call_heartbeat_url, conf.heartbeat_url)
        self._heartbeat.add_done_callback(_log_failed_heartbeat)
        return 0

    def send_all(self, seconds: float) -> None:
        """Send all that is due, for `--once`. Start nothing after `seconds`, but finish what has started."""
        until = time.monotonic() + seconds
        while (time.monotonic() < until and self.dispatch(clock.now())) or self._sending:
            wait(self._sending, return_when=FIRST_COMPLETED)
            self.collect(clock.now())
        self.wait()

    def wait(self) -> None:
        wait([*self._sending, *filter(None, [self._heartbeat])])


def _error_of(future: Future[str]) -> str:
    error = future.exception()
    return f"It could not be sent: {type(error).__name__}: {error}" if error else future.result()


def _log_failed_heartbeat(future: Future[str]) -> None:
    if error := _error_of(future):
        logger.warning("TICKBOOK_HEARTBEAT_URL was not reached. %s", error)
