from argparse import ArgumentParser
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError
from django.db import transaction
from knox.models import get_token_model

from jobs.roles import ROLES, permissions_of
from runs.management.base import TickbookCommand

_USAGE = f"Give either --superuser, or --team TEAM and --role {'|'.join(ROLES)}."


class Command(TickbookCommand):
    help = "Print a new API token, making its account and team if need be. It never changes an account."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="The account. One that exists needs no other argument.")
        parser.add_argument("--superuser", action="store_true", help="May do everything, in every team.")
        parser.add_argument("--team", action="append", help="Its team; repeat this for several.")
        parser.add_argument("--role", help=f"What it may do in its teams: {', '.join(ROLES)}.")

    def handle(
        self, *args: Any, name: str, superuser: bool, team: list[str] | str | None, role: str | None, **_: Any
    ) -> None:
        teams = {team} if isinstance(team, str) else set(team or ())  # call_command passes a plain string
        if (teams or role) and (superuser or not teams or role not in ROLES):
            raise CommandError(_USAGE)
        users: Any = get_user_model()
        _check_name(users, users.USERNAME_FIELD, name, "an account")
        for team_name in teams:
            _check_name(Group, "name", team_name, "a team")
        with transaction.atomic():
            user, new = users._default_manager.get_or_create(**{users.USERNAME_FIELD: name})
            if new:
                _set_up(user, superuser, teams, role)
            else:
                _check_same(user, superuser, teams, role)
            token = get_token_model().objects.create(user, expiry=None)[1]
        if role and (more := user.get_all_permissions() - ROLES[role]):
            self.stderr.write(f"Beyond its role, its teams give this account: {', '.join(sorted(more))}.")
        self.stdout.write(token)


def _check_name(model: Any, field: str, name: str, of: str) -> None:
    try:
        if name != name.strip() or not name.isprintable():
            raise ValidationError("Use printable characters, with no space at either end.")
        model._meta.get_field(field).clean(name, None)
    except ValidationError as error:
        raise CommandError(f"{name[:200]!a} cannot be the name of {of}. {' '.join(error.messages)}") from None


def _set_up(user: Any, superuser: bool, teams: set[str], role: str | None) -> None:
    if not (superuser or role):
        raise CommandError(f"There is no account {user.get_username()} yet. {_USAGE}")
    user.is_staff, user.is_superuser = True, superuser
    user.set_unusable_password()
    user.save()
    if role:
        user.groups.set([Group.objects.get_or_create(name=name)[0] for name in sorted(teams)])
        user.user_permissions.set(permissions_of(role))


def _check_same(user: Any, superuser: bool, teams: set[str], role: str | None) -> None:
    """A token can do what its account can, so a change to the account would reach every earlier token."""
    name = user.get_username()
    if not user.is_active:
        raise CommandError(f"The account {name} is inactive. Make it active in the console first.")
    held = set(user.user_permissions.all())
    has_role = next((known for known in ROLES if held == set(permissions_of(known))), None)
    has_teams = {team.name for team in user.groups.all()}
    if user.is_superuser:
        same, what = not role, "a superuser"
    else:
        same = not superuser and (not role or (role, teams) == (has_role, has_teams))
        what = f"{has_role or 'no standard role'} in {', '.join(sorted(has_teams)) or 'no team'}"
    if not same:
        raise CommandError(
            f"The account {name} exists with other rights ({what}), which all its tokens share. "
            "Use another name, or give only the name for a token with those rights."
        )
