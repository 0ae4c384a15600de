"""Count what one transaction does, and save that as one row."""

import json
from bisect import bisect_left
from collections import defaultdict
from datetime import datetime

from runs.db import bulk
from runs.metrics.counts import LAG_BOUNDS, Measure
from runs.models import CounterDelta
from runs.models.states import Status

_LAG_LABELS = [str(bound) for bound in LAG_BOUNDS]


class Counters:
    """Call the `count` methods during a transaction, and `save` before it commits."""

    def __init__(self) -> None:
        self._amounts: dict[tuple[int, str, str, str], float] = defaultdict(int)

    def count(self, team_id: int, queue: str, measure: Measure, label: str = "", amount: float = 1) -> None:
        self._amounts[team_id, queue, measure, label] += amount

    def count_end(self, team_id: int, queue: str, status: str, reason: str, amount: int = 1) -> None:
        measure, label = (Measure.SKIPPED, reason) if status == Status.SKIPPED else (Measure.ENDED, status)
        self._amounts[team_id, queue, measure, label] += amount

    def count_lag(self, team_id: int, queue: str, seconds: float) -> None:
        self._amounts[team_id, queue, Measure.LAG, _LAG_LABELS[bisect_left(LAG_BOUNDS, seconds)]] += 1
        self._amounts[team_id, queue, Measure.LAG_SECONDS, ""] += max(seconds, 0)

    def save(self, now: datetime) -> None:
        if entries := [(*key, amount) for key, amount in self._amounts.items()]:
            bulk.insert(CounterDelta, [{"at": now, "entries": json.dumps(entries, separators=(",", ":"))}])
