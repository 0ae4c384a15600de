"""The API's rate limit, per token or account and minute.

Each web process counts in memory, and adds to the shared count in the database once per hundredth of the
limit. A process never knows of more requests than were made, so nobody is refused early. The minutes come
from this machine's clock, since reading the database's would cost each request a query.
"""

import math
import threading
from collections import defaultdict
from dataclasses import dataclass
from time import time

from django.db.models import Sum
from rest_framework.exceptions import APIException
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle
from rest_framework.views import APIView

from runs.conf import conf
from runs.db import disk
from runs.db.transactions import bounded_atomic, lock_available
from runs.models import RequestCount

_MIN_BATCH = 5


class RateLimited(APIException):
    status_code = 429

    def __init__(self, limit: int, wait: int) -> None:
        super().__init__(
            f"You may make {limit:,} requests a minute (TICKBOOK_API_REQUESTS_PER_MINUTE). "
            f"Try again in {wait} s."
        )
        self.wait = wait


@dataclass
class _Count:
    shared: int = 0  # The total of all processes, when this one last wrote to it.
    unshared: int = 0  # Requests to this process since then.


class RequestCounter:
    """One process's counts for the current minute."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._minute = self._pruned_minute = 0
        self._counts: defaultdict[str, _Count] = defaultdict(_Count)

    def admit(self, holder: str, limit: int, minute: int) -> bool:
        """Count a request, and return whether it is within the limit."""
        with self._lock:
            # A slow thread may still bring the previous minute, which must not reset the counts.
            if minute not in (self._minute, self._minute - 1):
                self._minute = minute
                self._counts.clear()
            count, minute = self._counts[holder], self._minute
            if count.shared + count.unshared >= limit:
                return False
            count.unshared += 1
            if count.unshared < min(max(limit // 100, _MIN_BATCH), limit - count.shared):
                return True
            used, count.unshared = count.unshared, 0
            count.shared += used
        with disk.skip_if_full():
            total = self._share(holder, minute, used)
            with self._lock:
                count.shared = max(count.shared, total)
        return True

    def _share(self, holder: str, minute: int, used: int) -> int:
        """Add to the shared count, and return its new total."""
        rows = RequestCount.objects.all()
        with bounded_atomic():
            rows.create(minute=minute, holder=holder, used=used)
            if self._pruned_minute != minute:
                self._pruned_minute = minute
                # The previous minute is kept, for a machine whose clock is behind.
                old = lock_available(rows.filter(minute__lt=minute - 1).values_list("pk"))
                rows.filter(pk__in=[pk for (pk,) in old]).delete()
            return int(rows.filter(minute=minute, holder=holder).aggregate(total=Sum("used"))["total"])


class RateLimitThrottle(BaseThrottle):
    counter = RequestCounter()

    def allow_request(self, request: Request, view: APIView) -> bool:
        if limit := conf.api_requests_per_minute:
            holder = f"token {request.auth.pk}" if request.auth else f"account {request.user.pk}"
            minute, second = divmod(time(), 60)
            if not self.counter.admit(holder, limit, int(minute)):
                raise RateLimited(limit, math.ceil(60 - second))
        return True
