from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from django.db import models

ALL_QUEUES = "*"  # in a worker's list of queues: all that are not dedicated
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)

# This much unused time is kept, so that workers that poll a few times a second can use the whole rate.
_BURST = timedelta(milliseconds=100)


class RateLimitModel(models.Model):
    """A rate limit, stored as one time. Each start uses up 1/rate seconds of the time that has passed."""

    paid_until = models.DateTimeField(default=LONG_AGO)

    class Meta:
        abstract = True

    def starts_allowed(self, rate: float, now: datetime) -> int:
        return max(0, int((now - self._unpaid_since(rate, now)).total_seconds() * rate + 1e-6))

    def pay(self, starts: int, rate: float, now: datetime) -> None:
        self.paid_until = self._unpaid_since(rate, now) + timedelta(seconds=starts / rate)

    def _unpaid_since(self, rate: float, now: datetime) -> datetime:
        return max(self.paid_until, now - timedelta(seconds=1 / rate) - _BURST)


class Throttle(RateLimitModel):
    """A fleet-wide rate that belongs to no queue. Its row also serves as a lock for one process's work."""

    name = models.CharField(max_length=100, primary_key=True)

    class Meta:
        default_permissions = ()


class Queue(RateLimitModel):
    """The settings of a queue. A queue with no row here has no limits.

    A queue has a clock of its own, which stands still while its pause or a limit holds runs back.
    Runs' deadlines are stored on that clock, so holding a million runs rewrites none of them.
    """

    name = models.CharField(max_length=100, unique=True)
    paused = models.BooleanField(default=False)
    dedicated = models.BooleanField(default=False, db_default=False)
    max_running = models.PositiveIntegerField(null=True, blank=True)
    max_per_second = models.FloatField(null=True, blank=True)

    held_before = models.DurationField(default=timedelta(0))
    held_from = models.DateTimeField(default=LONG_AGO)
    held_until = models.DateTimeField(default=LONG_AGO)

    class Meta:
        default_permissions = ("view", "change")

    def __str__(self) -> str:
        return self.name

    @property
    def limited(self) -> bool:
        return self.max_running is not None or self.max_per_second is not None

    def is_served_by(self, names: Collection[str]) -> bool:
        """Return whether a worker with this list of queues serves this one."""
        return self.name in names or (ALL_QUEUES in names and not self.dedicated)

    def held(self, now: datetime) -> timedelta:
        """Return the total time for which the clock has stood still."""
        until = now if self.paused else min(now, self.held_until)
        before: timedelta = self.held_before
        return before + max(until - self.held_from, timedelta(0))

    def clock(self, now: datetime) -> datetime:
        """Return the time on the queue's clock."""
        return now - self.held(now)

    def hold(self, now: datetime, duration: timedelta) -> None:
        """Stop the clock for a while. Also call it before changing `paused`, to add up the time so far."""
        now = max(now, self.held_from)
        self.held_before, self.held_from, self.held_until = self.held(now), now, now + duration


class PausedJob(models.Model):
    """A job whose missed, backfilled and piled-up runs may not start. See `runs.queue.paused_jobs`."""

    job_id = models.BigIntegerField(primary_key=True)

    class Meta:
        default_permissions = ()
