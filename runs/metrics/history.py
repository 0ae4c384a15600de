"""What has been folded so far."""

import json
from collections.abc import Collection
from datetime import datetime, timedelta

from runs.metrics.counts import Counts
from runs.models import CounterMinute, CounterTotal
from runs.models.counters import WHOLE_FLEET


def totals() -> dict[str, Counts]:
    """By queue, since the database was made."""
    return {
        queue: Counts.from_json(counts)
        for queue, counts in CounterTotal.objects.values_list("queue", "counts")
    }


def minutes(team_ids: Collection[int] | None, now: datetime, count: int) -> list[tuple[datetime, Counts]]:
    """Oldest first, with no gaps, up to the current one. With no `team_ids`, of the whole fleet."""
    current = now.replace(second=0, microsecond=0)
    found = {current - timedelta(minutes=back): Counts() for back in reversed(range(count))}
    stored = CounterMinute.objects.filter(
        team_id__in=[WHOLE_FLEET] if team_ids is None else team_ids, start__range=(min(found), current)
    )
    for start, counts in stored.values_list("start", "counts"):
        found[start].add(json.loads(counts))
    return list(found.items())
