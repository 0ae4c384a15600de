"""Who may do what. A team is a Django group, and a role is a set of Django permissions."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Self, TypeVar

from django.contrib.auth.models import Group
from django.db.models import QuerySet

from runs.db import clock
from runs.errors import Forbidden, Invalid
from runs.formats.storable import make_storable

DEFAULT_TEAM = "default"

_Rows = TypeVar("_Rows", bound=QuerySet[Any, Any])


@dataclass(frozen=True)
class Caller:
    """Who asks for an operation, and when. With no user it is Tickbook itself, or someone with a shell."""

    name: str
    now: datetime
    user: Any = None

    @classmethod
    def of(cls, user: Any) -> Self:
        return cls(user.get_username(), clock.now(), user)

    @property
    def unrestricted(self) -> bool:
        return self.user is None or self.user.is_superuser

    @cached_property
    def team_names(self) -> dict[int, str]:
        return dict(teams_of(self.user).values_list("pk", "name"))

    def may(self, permission: str) -> bool:
        return self.user is None or bool(self.user.has_perm(permission))

    def require(self, permission: str, to: str, field: str = "detail") -> None:
        if not self.may(permission):
            raise Forbidden({field: f"You need the permission {permission} to {to}."})

    def team(self, name: str | None) -> Group:
        """The team of that name, or the one to assume, if the caller may put things in it."""
        if self.unrestricted and name in (None, DEFAULT_TEAM):
            return Group.objects.get_or_create(name=DEFAULT_TEAM)[0]
        teams = teams_of(self.user) if name is None else teams_of(self.user).filter(name=make_storable(name))
        found = list(teams.order_by("name")[:20])
        if len(found) == 1:
            return found[0]
        if found:
            raise Invalid({"team": f"Name one of your teams: {', '.join(team.name for team in found)}."})
        if name is None:
            raise Invalid({"team": "You belong to no team. Ask an administrator to add you to one."})
        if self.unrestricted:
            how = "Add it under Teams in the console, or with the API's PUT teams/NAME/."
            raise Invalid({"team": f"There is no team named {name!r}. {how}"})
        raise Invalid({"team": f"You have no team named {name!r}."})


def teams_of(user: Any) -> QuerySet[Group]:
    teams: QuerySet[Group] = Group.objects.all() if user is None or user.is_superuser else user.groups.all()
    return teams


def team_ids_of(user: Any) -> list[int] | None:
    """The ids of the user's teams, or None for someone who is not confined to any."""
    if user is None or user.is_superuser:
        return None
    return list(user.groups.values_list("pk", flat=True))


def visible_to(rows: _Rows, user: Any) -> _Rows:
    """Those of the rows that belong to the user's teams."""
    ids = team_ids_of(user)
    return rows if ids is None else rows.filter(team_id__in=ids)
