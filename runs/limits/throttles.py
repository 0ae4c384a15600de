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


def lock_catch_up_gate(now: datetime) -> Gate:
    """Return the gate of TICKBOOK_CATCHUP_PER_SECOND, which limits missed and backfilled runs."""
    return Gate(lock_throttle("catch-up"), now).limit(None, conf.catchup_per_second)
