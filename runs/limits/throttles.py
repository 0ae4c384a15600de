"""Fleet-wide rates that belong to no queue, such as that for catching up."""

from datetime import datetime

from runs.conf import conf
from runs.db.transactions import lock_available
from runs.limits.gate import Gate
from runs.models import Throttle


def lock_throttle(name: str) -> Throttle | None:
    """Lock and return the throttle, creating it if need be. Return None if another process has it locked."""
    row = Throttle.objects.filter(name=name)
    if not (locked := lock_available(row)) and not row.exists():
        Throttle.objects.bulk_create([Throttle(name=name)], ignore_conflicts=True)
        locked = lock_available(row)
    return locked[0] if locked else None


class CatchUpGate(Gate):
    """TICKBOOK_CATCHUP_PER_SECOND, which limits missed and backfilled runs."""

    def __init__(self, now: datetime) -> None:
        self._now, self._rate = now, conf.catchup_per_second
        self.limited = bool(self._rate)
        self._throttle = lock_throttle("catch-up") if self.limited else None
        if self.limited:
            self.allowed = self._throttle.starts_allowed(self._rate, now) if self._throttle else 0

    def save(self) -> None:
        if self._throttle and self.started:
            self._throttle.pay(self.started, self._rate, self._now)
            self._throttle.save(update_fields=["paid_until"])
