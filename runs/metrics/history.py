"""Read the counts that have been rolled up."""

import json
from collections.abc import Collection
from datetime import datetime, timedelta

from runs.metrics.counts import Counts
from runs.models import CounterMinute, CounterTotal
from runs.models.counters import WHOLE_FLEET


def totals() -> dict[str, Counts]:
    """Return each queue's counts since the database was created."""
    return {
        queue: Counts.from_json(counts)
        for queue, counts in CounterTotal.objects.values_list("queue", "counts")
    }


def minutes(team_ids: Collection[int] | None, now: datetime, count: int) -> list[tuple[datetime, Counts]]:
    """Return the last `count` minutes, oldest first and with no gaps. None stands for all teams."""
    current = now.replace(second=0, microsecond=0)
    by_minute = {current - timedelta(minutes=back): Counts() for back in reversed(range(count))}
    stored = CounterMinute.objects.filter(
        team_id__in=[WHOLE_FLEET] if team_ids is None else team_ids, start__range=(min(by_minute), current)
    )
    for start, counts in stored.values_list("start", "counts"):
        by_minute[start].add(json.loads(counts))
    return list(by_minute.items())
