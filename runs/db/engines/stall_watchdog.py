"""Drop a PostgreSQL connection that has gone silent without closing.

TCP keepalives miss that when a proxy, a pooler or a frozen server's kernel still answers them, and a plain
timeout would also end migrations and lock waits. So after a silence the server is asked, on a second
connection, whether it is still at work on the statement. If it is not, the socket is shut down, and the
caller gets the error of any other lost connection.
"""

import logging
import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus

from runs.conf import conf
from runs.db.engines.stall_probe import PROBE_SECONDS, ProbeResult, StallProbe

logger = logging.getLogger(__name__)

_T = TypeVar("_T")

# From outside, a pooler with no free connection looks the same whether its server is busy or frozen.
# A dropped statement may still commit, so the wait must be long before that is risked.
_FULL_POOL_SECONDS = 600.0


def watch(
    connection: psycopg.Connection[Any], params: Mapping[str, Any], *, fails_fast: bool = False
) -> None:
    """Add the stall check to a connection that was opened with `params`.

    With `fails_fast` it waits only half a lease for a full pool. A loop then knows of the outage before
    any lease has run out, and gives workers time to renew afterwards.
    """
    # Django and its pool create the connection with no choice of class, so the class is swapped. The override
    # of psycopg's undocumented `wait` is the only way to notice a silence in the middle of a statement.
    connection.__class__ = _WatchedConnection
    assert isinstance(connection, _WatchedConnection)
    connection.params, connection.fails_fast = params, fails_fast


class _WatchedConnection(psycopg.Connection[Any]):
    params: Mapping[str, Any]
    fails_fast: bool

    def wait(self, gen: PQGen[_T], *args: Any, **kwargs: Any) -> _T:
        return super().wait(self._watch_exchange(gen), *args, **kwargs)

    def _watch_exchange(self, gen: PQGen[_T]) -> PQGen[_T]:
        """Relay one exchange with the server. psycopg polls, and sends a false value after a silence."""
        began = heard_at = time.monotonic()
        stall = None
        try:
            events = next(gen)
            while True:
                if ready := (yield events):
                    heard_at, stall = time.monotonic(), None
                elif stall:  # This comes one poll later, since the answer may have come during the probe.
                    self._drop(stall, time.monotonic() - began)
                elif time.monotonic() - heard_at > _silence_seconds():
                    stall = self._find_stall(began, heard_at, events)
                    heard_at = time.monotonic()
                events = gen.send(ready)
        except StopIteration as end:
            result: _T = end.value
            return result

    def _find_stall(self, began: float, heard_at: float, events: int) -> str | None:
        """Return why the connection should be dropped, or None if it should go on waiting."""
        if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
            return None  # A task may be waiting for a notification.
        probe = StallProbe(self.params, self.pgconn, events, began)
        give_up_at = heard_at + (conf.lease_seconds / 2 if self.fails_fast else _FULL_POOL_SECONDS)
        seconds = PROBE_SECONDS
        while (verdict := probe.run(seconds)) is ProbeResult.POOL_FULL:
            if (left := give_up_at - time.monotonic()) <= 0:
                return "The pooler has no free connection to the database"
            seconds = min(2 * seconds, max(left, 1))  # Each new probe joins the end of the pooler's queue.
        return "The database does not answer" if verdict is ProbeResult.STALLED else None

    def _drop(self, reason: str, waited: float) -> None:
        logger.warning("%s; dropping the connection after %.1f s.", reason, waited)
        with suppress(OSError), socket.socket(fileno=os.dup(self.pgconn.socket)) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)


def _silence_seconds() -> float:
    """Return how long a silence may last before a probe: short enough to reconnect and renew leases."""
    return min(conf.lease_seconds / 6, 5.0)
