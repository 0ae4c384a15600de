"""A queue's settings, and its limits `max_running` and `max_per_second`."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from runs.conf import conf
from runs.db.transactions import lock_available
from runs.limits.gate import UNLIMITED, Gate
from runs.models import Queue, Run
from runs.models.run import LEASED
from runs.models.states import Overlap


def load_queues(names: Iterable[str]) -> dict[str, Queue]:
    """Return each queue's settings by name. A queue that has no row gets an unsaved one with the defaults."""
    defaults = {name: Queue(name=name) for name in set(names)}
    return defaults | Queue.objects.in_bulk(list(defaults), field_name="name")


def is_exclusive(overlap: str, queue: Queue) -> bool:
    """Return whether a rule limits how many such runs execute at once, so that a lost one must be stopped."""
    return overlap != Overlap.ALLOW or queue.max_running is not None


class QueueGate(Gate):
    def __init__(self, queue: Queue, now: datetime) -> None:
        self.queue, self._now, self.limited = queue, now, queue.limited
        self._has_lock, self._free_places = False, UNLIMITED
        if not queue.limited:
            return
        locked = lock_available(Queue.objects.filter(pk=queue.pk))
        if not locked or locked[0].paused:  # Another claim is using the gate, or the queue was just paused.
            self.allowed = 0
            return
        self.queue = queue = locked[0]
        self._has_lock = True
        if queue.max_running is not None:
            running = Run.objects.filter(LEASED, queue=queue.name).count()
            self.allowed = self._free_places = queue.max_running - running
        if queue.max_per_second is not None:
            self.allowed = min(self.allowed, queue.starts_allowed(queue.max_per_second, now))

    @property
    def opens_soon(self) -> bool:
        return self.started < self._free_places

    def save(self) -> None:
        """Record the starts. If the gate is full, stop the queue's clock, so that no run is missed for it."""
        queue, rate = self.queue, self.queue.max_per_second
        if not (self._has_lock and queue.limited):
            return
        if rate is not None and self.started:
            queue.pay(self.started, rate, self._now)
        # The clock stops until well after the next claim, and no longer: time in an outage must count.
        duration = timedelta(seconds=3 + conf.tick_seconds + (1 / rate if rate else 0))
        extend = not self.room and queue.held_until < self._now + duration - timedelta(seconds=1)
        if extend:
            queue.hold(self._now, duration)
        if extend or self.started:
            queue.save(update_fields=["paid_until", "held_before", "held_from", "held_until"])
