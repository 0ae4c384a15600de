"""How many runs a queue's settings, and the fleet's rate for catching up, allow to start."""

import sys
from collections.abc import Iterable
from datetime import datetime, timedelta

from runs.conf import conf
from runs.db.transactions import lock_available
from runs.models import Queue, Run, Throttle
from runs.models.run import LEASED

UNLIMITED = sys.maxsize
_CATCH_UP = "catch-up"


def load_queues(names: Iterable[str]) -> dict[str, Queue]:
    """Each queue's settings: those stored, or none."""
    unset = {name: Queue(name=name) for name in set(names)}
    return unset | Queue.objects.in_bulk(list(unset), field_name="name")


def lock_throttle(name: str) -> Throttle | None:
    """Locked, and made if need be. None if someone else holds it."""
    row = Throttle.objects.filter(name=name)
    if not (locked := lock_available(row)) and not row.exists():
        Throttle.objects.bulk_create([Throttle(name=name)], ignore_conflicts=True)
        locked = lock_available(row)
    return locked[0] if locked else None


class QueueGate:
    """One claim's passage through a queue's limits, under the lock on the queue's row."""

    def __init__(self, queue: Queue, now: datetime) -> None:
        self.queue, self.now = queue, now
        self.passed = 0
        self.limited = queue.limited
        self.busy = False  # another worker is at the gate
        self.by_count = self.by_rate = UNLIMITED
        if not queue.limited:
            return
        locked = lock_available(Queue.objects.filter(pk=queue.pk))
        if not locked or locked[0].paused:
            self.busy, self.by_rate = True, 0
            return
        self.queue = queue = locked[0]
        if queue.max_running is not None:
            self.by_count = queue.max_running - Run.objects.filter(LEASED, queue=queue.name).count()
        if queue.max_per_second is not None:
            self.by_rate = queue.starts_allowed(queue.max_per_second, now)

    @property
    def room(self) -> int:
        return max(0, min(self.by_count, self.by_rate) - self.passed)

    @property
    def opens_soon(self) -> bool:
        """Whether, if shut, it waits only for time to pass, and not for a run to finish."""
        return self.passed < self.by_count

    def close(self) -> None:
        queue, rate = self.queue, self.queue.max_per_second
        if self.busy or not queue.limited:
            return
        if rate is not None and self.passed:
            queue.pay(self.passed, rate, self.now)
        # A hold lasts until well after the next look, and no longer: an outage is not the limit's doing.
        lasts = timedelta(seconds=3 + conf.tick_seconds + (1 / rate if rate else 0))
        renew = not self.room and queue.held_until < self.now + lasts - timedelta(seconds=1)
        if renew:
            queue.hold(self.now, lasts)
        if renew or self.passed:
            queue.save(update_fields=["paid_until", "held_before", "held_from", "held_until"])


class CatchUpGate:
    """One claim's share of TICKBOOK_CATCHUP_PER_SECOND."""

    opens_soon = True

    def __init__(self, now: datetime) -> None:
        self.now, self.rate = now, conf.catchup_per_second
        self.passed = 0
        self.limited = bool(self.rate)
        self.throttle = lock_throttle(_CATCH_UP) if self.rate else None
        self.allowed = 0 if self.rate else UNLIMITED
        if self.throttle:
            self.allowed = self.throttle.starts_allowed(self.rate, now)

    @property
    def room(self) -> int:
        return self.allowed - self.passed

    def close(self) -> None:
        if self.throttle and self.passed:
            self.throttle.pay(self.passed, self.rate, self.now)
            self.throttle.save(update_fields=["paid_until"])
