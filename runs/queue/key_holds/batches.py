"""Chooses the keys for one step: the oldest, and if those fill the batch, a share for each team as well."""

from datetime import datetime

from django.contrib.auth.models import Group
from django.db.models import Q

from runs.db import per_row
from runs.db.per_row import Given
from runs.db.transactions import lock_available
from runs.limits.keys import TeamKey
from runs.loop.team_shares import first_of_each_team
from runs.models import KeyCheck, LimitKey

_MAX_CHECKS = 10_000  # for a batch in which the same few keys repeat
_CHECK_FIELDS = ("id", "team_id", "key")


def lock_checks(limit: int) -> dict[int, TeamKey]:
    """Lock the checks of up to one and a half times `limit` keys. Return the key of each, by id."""
    oldest = KeyCheck.objects.order_by("id").values_list(*_CHECK_FIELDS)
    found = lock_available(oldest, limit)
    if len(found) == limit:
        repeating = len({row[1:] for row in found}) <= limit // 10
        more = lock_available(oldest.filter(id__gt=found[-1][0]), _MAX_CHECKS) if repeating else []
        found += _lock_newest_of_each_team(limit // 2) + more
    checks, keys = {}, set[TeamKey]()
    for check_id, team_id, name in found:
        if (key := TeamKey(team_id, name)) in keys or len(keys) < limit + limit // 2:
            keys.add(key)
            checks[check_id] = key
    return checks


def lock_due_keys(now: datetime, limit: int) -> list[TeamKey]:
    """Lock and return up to one and a half times `limit` keys whose timers are due."""
    due = LimitKey.objects.filter(check_at__lte=now).order_by("check_at")
    found = lock_available(due.values_list("team_id", "key"), limit)
    if len(found) == limit:
        shared = first_of_each_team(LimitKey, Q(), "check_at", now, limit // 2)
        found += lock_available(shared.values_list("team_id", "key"))
    return [TeamKey(*row) for row in dict.fromkeys(found)]


def _lock_newest_of_each_team(limit: int) -> list[tuple[int, int, str]]:
    """Lock up to `limit` checks in equal shares. The newest, so that a team's flood spares its later keys."""
    # With an equality, PostgreSQL may read all teams' checks in order of id.
    of_team = KeyCheck.objects.filter(team_id__gte=Given("team"), team_id__lte=Given("team"))
    newest = of_team.order_by("-team_id", "-id").values_list(*_CHECK_FIELDS)
    heads = per_row.read(
        newest, [{"team": pk, "limit": 1} for pk in Group.objects.values_list("pk", flat=True)]
    )
    team_ids = [team_id for _, team_id, _ in sorted(heads)[:limit]]
    return per_row.lock_available(newest, [{"team": pk, "limit": limit // len(team_ids)} for pk in team_ids])
