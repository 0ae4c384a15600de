"""How much each queue has in hand. The cost follows the backlog, up to a cap, and never the history."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db import connection
from django.db.models import Count

from runs.db import bulk, clock
from runs.db.transactions import indexed_reads
from runs.models import Run
from runs.models.run import LEASED
from runs.models.states import Stage, Trigger

MAX_COUNTED = 100_000  # in one lane of one kind of one queue


@dataclass
class QueueDepth:
    queue: str
    waiting: int = 0  # due, and in want of nothing but a worker
    capped: bool = False  # there may be more than that
    oldest_at: datetime | None = None  # since when one of them has waited; backfilled ones do not count
    running: int = 0


def queue_depths(team_ids: Collection[int] | None, now: datetime) -> list[QueueDepth]:
    """Of the queues in which these teams have runs waiting or running. With no `team_ids`, of all teams."""
    found: dict[str, QueueDepth] = {}
    with indexed_reads():
        for queue, kind, lane in bulk.groups(Run, f"stage = '{Stage.READY}'", ["queue", "kind", "lane"]):
            teams = _waiting(queue, kind, lane, now)
            for team_id, count, oldest in teams:
                if team_ids is None or team_id in team_ids:
                    depth = found.setdefault(queue, QueueDepth(queue))
                    depth.waiting += count
                    depth.capped |= sum(count for _, count, _ in teams) == MAX_COUNTED
                    depth.oldest_at = min(filter(None, [depth.oldest_at, oldest]), default=None)
        running = Run.objects.filter(LEASED).values_list("queue", "team_id").annotate(n=Count("*")).order_by()
        for queue, team_id, count in running:
            if team_ids is None or team_id in team_ids:
                found.setdefault(queue, QueueDepth(queue)).running += count
    return sorted(found.values(), key=lambda depth: depth.queue)


def _waiting(queue: str, kind: str, lane: int, now: datetime) -> list[tuple[int, int, datetime | None]]:
    ready = Run.objects.filter(stage=Stage.READY, queue=queue, kind=kind, lane=lane, due_at__lte=now)
    head = ready.order_by("-priority", "due_at", "id").values_list("team_id", "trigger", "ready_at")
    sql, params = head[:MAX_COUNTED].query.get_compiler(head.db).as_sql()
    with connection.cursor() as cursor:
        cursor.execute(
            'SELECT team_id, count(*), min(CASE WHEN "trigger" <> %s THEN ready_at END)'
            f" FROM ({sql}) AS head GROUP BY team_id",
            [Trigger.BACKFILL.value, *params],
        )
        return [(team_id, count, oldest and clock.from_sql(oldest)) for team_id, count, oldest in cursor]
