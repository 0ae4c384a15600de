"""Ask PostgreSQL, on a second connection, whether it is working on a silent connection's statement."""

import selectors
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGconn, PGresult

PROBE_SECONDS = 5.0
_RECHECK_SECONDS = 0.3  # The answer may have been on its way during the first check.
_LARGEST_PID = 2**22  # This is Linux's limit. Other systems stay below it.
_POOLER_ERROR = b"08P01"  # PgBouncer's code for its own errors, such as query_wait_timeout

# A pooler invents the process ids that its clients see. Behind one, the query therefore counts any statement
# of this user that has run for 0.2 s. It returns the age of the youngest match, to compare with the wait.
_ACTIVE_STATEMENT_AGE = """
SELECT min(CASE WHEN pg_backend_pid() = %(probe)s THEN 0 ELSE extract(epoch FROM now() - query_start) END)
FROM pg_stat_activity
WHERE state NOT LIKE 'idle%%' AND wait_event_type IS DISTINCT FROM 'Client' AND CASE
    WHEN pg_backend_pid() = %(probe)s THEN pid = %(pid)s
    ELSE usename = session_user AND datname = current_database() AND query_start < now() - interval '0.2 s'
END
"""


class ProbeResult(Enum):
    ALIVE = auto()
    STALLED = auto()
    POOL_FULL = auto()  # The question waited in a pooler's queue, and never reached the server.


@dataclass
class StallProbe:
    params: Mapping[str, Any]
    watched: PGconn
    events: int  # the selector events for which the watched connection waits
    began: float  # monotonic: when its statement was sent

    def run(self, seconds: float) -> ProbeResult:
        """Return the verdict, waiting `seconds` for each answer, or until the watched connection moves."""
        try:
            with closing(psycopg.connect(**{**self.params, "autocommit": True})) as probe:
                if (verdict := self._query(probe, seconds)) is ProbeResult.STALLED:
                    time.sleep(_RECHECK_SECONDS)
                    verdict = self._query(probe, seconds)
                return verdict or self._explain_silence(probe)
        except psycopg.OperationalError as error:
            # A server that refuses the probe, as when it is full, is alive and may well be working.
            return ProbeResult.ALIVE if "FATAL" in str(error) else ProbeResult.STALLED
        except psycopg.Error:
            return ProbeResult.ALIVE

    def _query(self, probe: psycopg.Connection[Any], seconds: float) -> ProbeResult | None:
        """Send the question once. Return None if no answer comes in time."""
        pgconn, deadline = probe.pgconn, time.monotonic() + seconds
        pids = {"probe": pgconn.backend_pid, "pid": self.watched.backend_pid}
        pgconn.send_query(psycopg.ClientCursor(probe).mogrify(_ACTIVE_STATEMENT_AGE, pids).encode())
        verdict = None
        with selectors.DefaultSelector() as selector:
            selector.register(pgconn.socket, selectors.EVENT_READ)
            selector.register(self.watched.socket, self.events)
            while verdict in (None, ProbeResult.STALLED):  # After STALLED, read on: the probe is used again.
                if pgconn.is_busy():
                    if not (ready := selector.select(deadline - time.monotonic())):
                        return None
                    if any(key.fd == self.watched.socket for key, _ in ready):
                        return ProbeResult.ALIVE
                    pgconn.consume_input()
                elif result := pgconn.get_result():
                    verdict = self._interpret(result)
                else:
                    break
        return verdict

    def _interpret(self, result: PGresult) -> ProbeResult:
        if result.status == ExecStatus.TUPLES_OK:
            age = result.get_value(0, 0)
            working = age is not None and float(age) <= time.monotonic() - self.began + 1
            return ProbeResult.ALIVE if working else ProbeResult.STALLED
        if result.error_field(DiagnosticField.SQLSTATE) != _POOLER_ERROR:
            return ProbeResult.ALIVE
        time.sleep(_RECHECK_SECONDS)  # The caller asks again, and the refusal may come at once.
        return ProbeResult.POOL_FULL

    def _explain_silence(self, probe: psycopg.Connection[Any]) -> ProbeResult:
        if not self._is_pooled(probe):
            return ProbeResult.STALLED
        # If the question is still in the queue, the pooler deals with a request to cancel it at once. If it
        # has reached the server, so does the request, and a frozen server answers neither.
        if psycopg.capabilities.has_cancel_safe():  # Older libpq cannot cancel with a timeout.
            try:
                probe.cancel_safe(timeout=PROBE_SECONDS)
            except psycopg.errors.CancellationTimeout:
                return ProbeResult.STALLED
            except psycopg.OperationalError:
                pass  # A pooler at its limit of clients may refuse the request.
        return ProbeResult.POOL_FULL

    def _is_pooled(self, probe: psycopg.Connection[Any]) -> bool:
        """Return whether the process ids are a pooler's random numbers. A query could not get through."""
        return not all(0 < each.backend_pid <= _LARGEST_PID for each in (probe.pgconn, self.watched))
