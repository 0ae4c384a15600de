"""The one mechanism behind the limits of a queue, a team, a key and the catching up."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from runs.conf import conf
from runs.db import bulk
from runs.models.limits import RateLimitModel, StoredLimitModel

UNLIMITED = sys.maxsize


class Gate:
    """One limit during one transaction, which has locked the limit's row.

    Only the holder of that lock starts runs under the limit. The running runs are counted after the lock is
    taken, from their leases, so no crash can leave a count behind.
    """

    def __init__(self, row: RateLimitModel | None, now: datetime, running: int = 0) -> None:
        """Make a gate with no limit yet. With no row, which another transaction has locked, it is closed."""
        self.row, self.running, self._now = row, running, now
        self.max_running: int | None = None
        self.max_per_second: float | None = None
        self.started = 0  # The claim counts its runs here.
        self._allowed = UNLIMITED if row else 0

    def limit(self, max_running: int | None, max_per_second: float | None) -> "Gate":
        """Apply these limits, where they are stricter than the gate's own. Return the gate."""
        if max_running is not None and max_running < (self.max_running or UNLIMITED):
            self.max_running = max_running
            self._allowed = min(self._allowed, max_running - self.running)
        if max_per_second is not None and max_per_second < (self.max_per_second or UNLIMITED) and self.row:
            self.max_per_second = max_per_second
            self._allowed = min(self._allowed, self.row.starts_allowed(max_per_second, self._now))
        return self

    @property
    def room(self) -> int:
        """Return how many more runs may start."""
        return max(0, self._allowed - self.started)

    @property
    def opens_soon(self) -> bool:
        """Return whether a closed gate waits only for time to pass, and not for a run to finish."""
        return self.running + self.started < (self.max_running or UNLIMITED)

    def update_row(self) -> bool:
        """Record the starts on the row, and that a full gate holds runs back. Return whether it changed."""
        row, rate, changed = self.row, self.max_per_second, False
        if row and rate and self.started:
            row.pay(self.started, rate, self._now)
            changed = True
        # The hold lasts until well after the next claim, and no longer: time in an outage must count.
        duration = timedelta(seconds=3 + conf.tick_seconds + (1 / rate if rate else 0))
        renew_before = self._now + duration - timedelta(seconds=1)
        if isinstance(row, StoredLimitModel) and not self.room and row.held_until < renew_before:
            row.hold(self._now, duration)
            changed = True
        return changed


def save_gates(gates: Iterable[Gate]) -> None:
    """Write the rows that the gates have changed, with one statement for each table."""
    by_model = defaultdict(list)
    for gate in gates:
        if gate.row and gate.update_row():
            by_model[type(gate.row)].append(gate.row)
    for model, rows in by_model.items():
        if len(rows) == 1:
            rows[0].save(update_fields=model.GATE_FIELDS)
        else:
            names = ("id", *model.GATE_FIELDS)
            bulk.update(model, [{name: getattr(row, name) for name in names} for row in rows])
