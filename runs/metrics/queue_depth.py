"""How many runs wait and run in each queue. The cost follows the backlog, up to a cap, never the history."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count

from runs.db import queries
from runs.db.transactions import indexed_reads
from runs.models import Run
from runs.models.run import LEASED
from runs.models.states import Stage

MAX_COUNTED = 100_000  # for each queue, kind and lane


@dataclass
class QueueDepth:
    queue: str
    waiting: int = 0  # These runs are due, and lack only a worker.
    capped: bool = False  # More runs may be waiting than were counted.
    oldest_at: datetime | None = None  # The longest wait began then. Backfilled runs do not count.
    running: int = 0


def queue_depths(team_ids: Collection[int] | None, now: datetime) -> list[QueueDepth]:
    """Return the depth of each queue in which these teams have runs. None stands for all teams."""
    depths: dict[str, QueueDepth] = {}
    due = Run.objects.filter(stage=Stage.READY, due_at__lte=now).order_by("-priority", "due_at", "id")
    running = Run.objects.filter(LEASED).values_list("queue", "team_id").annotate(n=Count("*")).order_by()
    with indexed_reads():
        for queue, kind, lane, _ in queries.ready_groups():
            teams = queries.count_by_team(due.filter(queue=queue, kind=kind, lane=lane)[:MAX_COUNTED])
            capped = sum(count for _, count, _ in teams) == MAX_COUNTED
            for team_id, count, oldest in teams:
                if team_ids is None or team_id in team_ids:
                    depth = depths.setdefault(queue, QueueDepth(queue))
                    depth.waiting += count
                    depth.capped |= capped
                    depth.oldest_at = min(filter(None, [depth.oldest_at, oldest]), default=None)
        for queue, team_id, count in running:
            if team_ids is None or team_id in team_ids:
                depths.setdefault(queue, QueueDepth(queue)).running += count
    return sorted(depths.values(), key=lambda depth: depth.queue)
