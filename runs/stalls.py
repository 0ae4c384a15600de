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
from contextlib import closing, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus

from runs.conf import conf

logger = logging.getLogger(__name__)

_T = TypeVar("_T")

_PROBE_SECONDS = 5.0
_SECOND_LOOK_SECONDS = 0.3  # for an answer that was on its way at the first

# A pooler makes up the process ids that its clients see. Behind one, any statement of this user counts
# that began during the wait and is not a passing one.
_AT_WORK = """
SELECT 1 FROM pg_stat_activity
WHERE state NOT LIKE 'idle%%' AND wait_event_type IS DISTINCT FROM 'Client' AND CASE
    WHEN pg_backend_pid() = %(probe)s THEN pid = %(pid)s
    ELSE usename = session_user AND datname = current_database()
        AND extract(epoch FROM now() - query_start) BETWEEN 0.2 AND %(waited)s + 1
END
"""


def watch(connection: psycopg.Connection[Any], params: Mapping[str, Any]) -> None:
    """`params` are those that it was opened with."""
    connection.__class__ = _Watched  # Django offers no choice of class.
    assert isinstance(connection, _Watched)
    connection.params = params


class _Watched(psycopg.Connection[Any]):
    params: Mapping[str, Any]

    def wait(self, gen: PQGen[_T], *args: Any, **kwargs: Any) -> _T:
        return super().wait(self._listen(gen), *args, **kwargs)

    def _listen(self, gen: PQGen[_T]) -> PQGen[_T]:
        """Every exchange passes through here. psycopg polls, and sends something false for a silent poll."""
        began = heard = time.monotonic()
        stalled = False
        try:
            wanted = next(gen)
            while True:
                if ready := (yield wanted):
                    heard, stalled = time.monotonic(), False
                elif (
                    stalled
                ):  # Only after one more poll: the answer may have come while the server was asked.
                    self._hang_up(time.monotonic() - began)
                elif time.monotonic() - heard > self._patience():
                    stalled = self._is_stalled(began)
                    heard = time.monotonic()
                wanted = gen.send(ready)
        except StopIteration as end:
            result: _T = end.value
            return result

    def _patience(self) -> float:
        """Short enough for a worker to connect again and renew its leases."""
        return min(conf.lease_seconds / 6, 5.0)

    def _is_stalled(self, began: float) -> bool:
        if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
            return False  # A task may be waiting for a notification.
        try:
            with closing(_Probe.connect(**{**self.params, "autocommit": True})) as probe:
                if probe.sees_at_work(self.pgconn.backend_pid, began):
                    return False
                time.sleep(_SECOND_LOOK_SECONDS)
                return not probe.sees_at_work(self.pgconn.backend_pid, began)
        except psycopg.OperationalError as error:
            # A server that turns the probe away, as when it is full, lives and may well be at work.
            return "FATAL" not in str(error)
        except psycopg.Error:
            return False

    def _hang_up(self, waited: float) -> None:
        logger.warning("The database has not answered for %.1f s; dropping the connection.", waited)
        with suppress(OSError), socket.socket(fileno=os.dup(self.pgconn.socket)) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)


class _Probe(_Watched):
    def sees_at_work(self, pid: int, began: float) -> bool:
        facts = {"probe": self.pgconn.backend_pid, "pid": pid, "waited": time.monotonic() - began}
        return self.execute(_AT_WORK, facts).fetchone() is not None

    def _patience(self) -> float:
        return _PROBE_SECONDS

    def _is_stalled(self, began: float) -> bool:
        return True
