"""What has been folded so far."""

import json
from collections.abc import Collection
from datetime import datetime, timedelta

from runs.models import Minute, Total
from runs.models.tally import WHOLE_FLEET
from runs.tallies.counts import Counts


def totals() -> dict[str, Counts]:
    """By queue, since the database was made."""
    return {queue: Counts.from_json(counts) for queue, counts in Total.objects.values_list("queue", "counts")}


def minutes(team_ids: Collection[int] | None, now: datetime, count: int) -> list[tuple[datetime, Counts]]:
    """Oldest first, with no gaps, up to the current one. With no `team_ids`, of the whole fleet."""
    current = now.replace(second=0, microsecond=0)
    found = {current - timedelta(minutes=back): Counts() for back in reversed(range(count))}
    stored = Minute.objects.filter(
        team_id__in=[WHOLE_FLEET] if team_ids is None else team_ids, start__range=(min(found), current)
    )
    for start, counts in stored.values_list("start", "counts"):
        found[start].add(json.loads(counts))
    return list(found.items())
