"""Gives up on a PostgreSQL connection that has gone silent without closing.

Keepalives miss it when a proxy, a pooler or a frozen server's kernel still answers them, and a plain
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
from runs.db.engines.stall_probe import PROBE_SECONDS, StallProbe, Verdict

logger = logging.getLogger(__name__)

_T = TypeVar("_T")

# From outside, a pooler with no free connection looks the same whether its server is busy or frozen.
# A statement that is dropped may still commit, so the doubt must last long before that is risked.
_FULL_POOL_SECONDS = 600.0


def watch(
    connection: psycopg.Connection[Any], params: Mapping[str, Any], *, fails_fast: bool = False
) -> None:
    """Add the stall check to a connection that was opened with `params`.

    With `fails_fast` it waits only half a lease for a full pool. A loop then knows of the outage before
    any lease has run out, and gives workers time to renew afterwards.
    """
    connection.__class__ = _Watched  # Django offers no choice of class.
    assert isinstance(connection, _Watched)
    connection.params, connection.fails_fast = params, fails_fast


class _Watched(psycopg.Connection[Any]):
    params: Mapping[str, Any]
    fails_fast: bool

    def wait(self, gen: PQGen[_T], *args: Any, **kwargs: Any) -> _T:
        return super().wait(self._listen(gen), *args, **kwargs)

    def _listen(self, gen: PQGen[_T]) -> PQGen[_T]:
        """Relay one exchange with the server. psycopg polls, and sends something false for a silent poll."""
        began = heard = time.monotonic()
        stall = None
        try:
            wanted = next(gen)
            while True:
                if ready := (yield wanted):
                    heard, stall = time.monotonic(), None
                elif stall:  # Only after one more poll: the answer may have come while the server was asked.
                    self._hang_up(stall, time.monotonic() - began)
                elif time.monotonic() - heard > _patience():
                    stall = self._find_stall(began, heard, wanted)
                    heard = time.monotonic()
                wanted = gen.send(ready)
        except StopIteration as end:
            result: _T = end.value
            return result

    def _find_stall(self, began: float, heard: float, wanted: int) -> str | None:
        """Return why the connection should be dropped, or None if it should go on waiting."""
        if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
            return None  # A task may be waiting for a notification.
        probe = StallProbe(self.params, self.pgconn, wanted, began)
        give_up_at = heard + (conf.lease_seconds / 2 if self.fails_fast else _FULL_POOL_SECONDS)
        seconds = PROBE_SECONDS
        while (verdict := probe.ask(seconds)) is Verdict.POOL_FULL:
            if (left := give_up_at - time.monotonic()) <= 0:
                return "The pooler has no free connection to the database"
            seconds = min(2 * seconds, max(left, 1))  # Each new probe joins the end of the pooler's queue.
        return "The database does not answer" if verdict is Verdict.STALLED else None

    def _hang_up(self, why: str, waited: float) -> None:
        logger.warning("%s; dropping the connection after %.1f s.", why, waited)
        with suppress(OSError), socket.socket(fileno=os.dup(self.pgconn.socket)) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)


def _patience() -> float:
    """Return how long a silence may last unquestioned: short enough to connect again and renew leases."""
    return min(conf.lease_seconds / 6, 5.0)
