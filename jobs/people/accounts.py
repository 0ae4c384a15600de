"""What an account may do. Of its user model this assumes only Django's PermissionsMixin."""

from dataclasses import dataclass
from typing import Any, Self

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db import IntegrityError, transaction

from jobs.people import roles
from jobs.people.names import validate_name
from runs.access.permissions import CHANGE_QUEUE, VIEW_QUEUE
from runs.errors import Conflict

SUPERUSER = "superuser"
CUSTOM = "custom"  # permissions that were picked one by one, and make no role


@dataclass(frozen=True)
class Rights:
    role: str = ""
    teams: frozenset[str] = frozenset()
    extras: frozenset[str] = frozenset()

    def __str__(self) -> str:
        where = "" if self.role == SUPERUSER else f" in {', '.join(sorted(self.teams)) or 'no team'}"
        return "; ".join([f"{self.role or 'no role'}{where}", *sorted(self.extras)])

    @classmethod
    def of(cls, user: Any) -> Self:
        held = {f"{each.content_type.app_label}.{each.codename}" for each in _own_permissions(user)}
        of_role = held - roles.GLOBAL_PERMISSIONS.keys()
        role = next((name for name, its in roles.ROLES.items() if its == of_role), CUSTOM if of_role else "")
        teams = frozenset(team.name for team in user.groups.all())
        return cls(SUPERUSER if user.is_superuser else role, teams, frozenset(held - of_role))


def find(name: str) -> Any:
    """The account of that name, or None."""
    users: Any = get_user_model()
    if not name.isprintable():  # The database would refuse a NUL or a lone surrogate.
        return None
    return users._default_manager.filter(**{users.USERNAME_FIELD: users.normalize_username(name)}).first()


def create(name: str) -> Any:
    """An account with no rights and no password."""
    users: Any = get_user_model()
    name = users.normalize_username(name)  # as the login form will
    validate_name(users, users.USERNAME_FIELD, name, "an account")
    user = users(**{users.USERNAME_FIELD: name})
    user.set_unusable_password()
    try:
        with transaction.atomic():
            user.save()
    except IntegrityError:
        needs_more = "This project's accounts need more than a name. Make it in the project's own way first."
        raise Conflict({"name": "An account has that name." if find(name) else needs_more}) from None
    return user


def has_field(name: str) -> bool:
    """A project's model may compute `is_staff` and `is_active`, and then they cannot be set."""
    return any(field.name == name for field in get_user_model()._meta.concrete_fields)


def set_rights(user: Any, rights: Rights) -> None:
    """Make these its rights, and save it. Its permissions in a project's other apps stay."""
    user.is_superuser = rights.role == SUPERUSER
    user.save()
    user.groups.set(Group.objects.filter(name__in=rights.teams))
    names = {*roles.ROLES.get(rights.role, ()), *rights.extras}
    if CHANGE_QUEUE in names:
        names.add(VIEW_QUEUE)
    held = (
        roles.permissions_named(roles.GLOBAL_PERMISSIONS) if rights.role == CUSTOM else _own_permissions(user)
    )
    user.user_permissions.remove(*held)
    user.user_permissions.add(*roles.permissions_named(names))


def _own_permissions(user: Any) -> list[Any]:
    return [each for each in user.user_permissions.all() if each.content_type.app_label in roles.APP_LABELS]
