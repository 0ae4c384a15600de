"""How many runs wait and run in each queue. The cost follows the backlog, up to a cap, never the history.

Runs that a key or a quota holds are not counted, and not read: they are not late, and need no worker.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from django.contrib.auth.models import Group
from django.db.models import Count, Q, QuerySet

from runs.db import per_row, queries
from runs.db.per_row import Given
from runs.db.transactions import indexed_reads
from runs.models import Run, TeamQuota
from runs.models.run import LEASED
from runs.models.states import Lane, Stage, Trigger

MAX_COUNTED = 100_000  # for each queue, kind and lane

_BY_TEAM = ("-team_id", "-host", "-priority", "due_at", "id")  # the order of tickbook_run_ready_by_team
_BY_PRIORITY = ("-priority", "-team_id", "due_at", "id")  # the order of tickbook_run_ready


@dataclass
class QueueDepth:
    queue: str
    waiting: int = 0  # These runs are due, and lack only a worker.
    capped: bool = False  # More runs may be waiting than were counted.
    oldest_at: datetime | None = None  # The longest wait began then. Backfilled runs do not count.
    running: int = 0
    held_by_quota: bool = False  # Further runs are due, but their team's quota holds them.
    # By kind of target, when the longest wait began among the runs that are not catching up.
    on_time_since: dict[str, datetime] = field(default_factory=dict)


def queue_depths(team_ids: Collection[int] | None, now: datetime) -> list[QueueDepth]:
    """Return the depth of each queue in which these teams have runs. None stands for all teams."""
    depths: dict[str, QueueDepth] = {}
    leased = Run.objects.filter(LEASED).values_list("queue", "team_id").annotate(n=Count("*")).order_by()
    running_by_team = Counter[int]()
    with indexed_reads():
        for queue, team_id, count in leased:
            running_by_team[team_id] += count
            if team_ids is None or team_id in team_ids:
                depths.setdefault(queue, QueueDepth(queue)).running += count
        if groups := queries.ready_groups():
            teams = _Teams(team_ids, _held_teams(running_by_team, now))
        for group in groups:
            depth = depths.setdefault(group.queue, QueueDepth(group.queue))
            _add_group(depth, group.kind, group.lane, teams, now)
    used = (depth for depth in depths.values() if depth.waiting or depth.running or depth.held_by_quota)
    return sorted(used, key=lambda depth: depth.queue)


def _held_teams(running: Counter[int], now: datetime) -> set[int]:
    """Return the ids of the teams whose quota has no room."""
    quotas = TeamQuota.objects.values_list("team_id", "max_running", "max_per_second", "held_until")
    return {
        team_id
        for team_id, max_running, rate, held_until in quotas
        if (max_running and running[team_id] >= max_running) or ((max_running or rate) and held_until > now)
    }


class _Teams:
    """The teams that were asked about, apart from those that their quota holds."""

    def __init__(self, asked: Collection[int] | None, held: set[int]) -> None:
        self._asked = asked
        self.held = held if asked is None else held.intersection(asked)

    def ids(self) -> set[int]:
        asked = Group.objects.values_list("pk", flat=True) if self._asked is None else self._asked
        return set(asked) - self.held

    def ranges(self, passed_over: list[int]) -> Iterator[Q]:
        """Yield conditions that cover the teams. Each is one range of an index, so no other run is read."""
        if self._asked is not None:
            yield from (Q(team_id=team_id) for team_id in self.ids())
            return
        above = Q()
        for team_id in sorted(passed_over):
            yield above & Q(team_id__lt=team_id)
            above = Q(team_id__gt=team_id)
        yield above


def _add_group(depth: QueueDepth, kind: str, lane: int, teams: _Teams, now: datetime) -> None:
    """Add the due runs of one kind and lane to their queue's depth."""
    due = Run.objects.filter(stage=Stage.READY, queue=depth.queue, kind=kind, lane=lane, due_at__lte=now)
    first = due.filter(team_id=Given("team")).order_by(*_BY_TEAM).values_list("team_id")
    held = [team_id for (team_id,) in per_row.read(first, [{"team": pk, "limit": 1} for pk in teams.held])]
    depth.held_by_quota |= bool(held)
    left, times = MAX_COUNTED, list[datetime | None]()
    for condition in teams.ranges(held):
        for _, count, oldest in queries.count_by_team(due.filter(condition).order_by(*_BY_TEAM)[:left]):
            left -= count
            times.append(oldest)
        if not left:
            depth.capped = True
            times += _first_waits(due, teams.ids())
            break
    depth.waiting += MAX_COUNTED - left
    if since := min(filter(None, times), default=None):
        depth.oldest_at = min(depth.oldest_at or since, since)
        if lane == Lane.ON_TIME:
            depth.on_time_since[kind] = since


def _first_waits(due: QuerySet[Run], team_ids: set[int]) -> list[datetime]:
    """Return since when each team's next run at the highest priority waits. A capped count may miss it."""
    priorities = due.order_by(*_BY_PRIORITY).values_list("priority", flat=True)[:1]
    runs = due.filter(priority=next(iter(priorities), 0), team_id=Given("team")).order_by(*_BY_PRIORITY)
    firsts = per_row.read(
        runs.values_list("ready_at", "trigger"), [{"team": pk, "limit": 1} for pk in team_ids]
    )
    return [ready_at for ready_at, trigger in firsts if trigger != Trigger.BACKFILL]
