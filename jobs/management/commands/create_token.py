import re
from argparse import ArgumentParser
from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.management.base import CommandError
from django.db import transaction

from jobs.management.lookups import shell_caller
from jobs.people import accounts, teams
from jobs.people.accounts import SUPERUSER, Rights
from jobs.people.roles import ROLES
from runs.access import tokens
from runs.access.permissions import VIEW_METRICS
from runs.management.base import TickbookCommand

_METRICS = "metrics"
_USAGE = f"Give --superuser, or --team TEAM and --role {'|'.join(ROLES)}, or only --role {_METRICS}."
_SPAN = re.compile(r"([0-9]{1,5})([mhd])")
_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}


class Command(TickbookCommand):
    help = "Print a new API token, making its account and team if need be. It never changes an account."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="The account. One that exists needs no other argument.")
        parser.add_argument("--superuser", action="store_true", help="May do everything, in every team.")
        parser.add_argument("--team", action="append", help="Its team; repeat this for several.")
        parser.add_argument(
            "--role",
            help=f"In its teams: {', '.join(ROLES)}. Or, with no team, {_METRICS}: it may read /metrics.",
        )
        parser.add_argument(
            "--expires",
            metavar="WHEN",
            help="After 90d, 12h or 30m, or at 2030-01-31 or 2030-01-31T09:00 (UTC). Default: never.",
        )
        parser.add_argument(
            "--token-name", default="create_token", metavar="TEXT", help="What the console calls the token."
        )

    def handle(self, *args: Any, name: str, expires: str | None, token_name: str, **options: Any) -> None:
        rights = _rights(options["superuser"], options["team"], options["role"])
        caller = shell_caller()
        expires_at = None if expires is None else _expiry(expires, caller.now)
        with transaction.atomic():
            if user := accounts.find(name):
                _check_same(user, rights)
            else:
                user = _create(name, rights)
            token = tokens.create(caller, user, token_name, expires_at)
        if rights and rights.role != SUPERUSER:
            more = user.get_all_permissions() - {*ROLES.get(rights.role, ()), *rights.extras}
            if more:
                self.stderr.write(f"Beyond its role, this account has: {', '.join(sorted(more))}.")
        self.stdout.write(token)


def _rights(superuser: bool, team: list[str] | str | None, role: str | None) -> Rights | None:
    names = frozenset([team] if isinstance(team, str) else team or ())  # call_command passes a plain string
    if not names and role is None:
        return Rights(SUPERUSER) if superuser else None
    if not superuser and not names and role == _METRICS:
        return Rights(extras=frozenset({VIEW_METRICS}))
    if not superuser and names and role in ROLES:
        return Rights(role, names)
    raise CommandError(_USAGE)


def _expiry(text: str, now: datetime) -> datetime:
    if span := _SPAN.fullmatch(text):
        return now + int(span[1]) * _UNITS[span[2]]
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        instant = None
    if not instant or not 1970 <= instant.year <= 2999:
        raise CommandError(
            f"--expires: {text[:100]!a} is neither a length of time, such as 90d, 12h or 30m, "
            "nor a time before the year 3000, such as 2030-01-31 or 2030-01-31T09:00."
        )
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def _create(name: str, rights: Rights | None) -> Any:
    user = accounts.create(name)
    if not rights:
        raise CommandError(f"There is no account {name} yet. {_USAGE}")
    for team in sorted(rights.teams):
        teams.get_or_create(team)
    if rights.role and accounts.has_field("is_staff"):
        user.is_staff = True  # so that a password is all that it needs for the console
    accounts.set_rights(user, rights)
    return user


def _check_same(user: Any, asked: Rights | None) -> None:
    """A token can do what its account can, so a change to the account would reach every earlier token."""
    held = Rights.of(user)
    if not asked or asked.role == held.role == SUPERUSER:
        return
    if (asked.role, asked.teams) != (held.role, held.teams) or (not asked.role and asked != held):
        raise CommandError(
            f"The account {user.get_username()} exists with other rights ({held}), which all its tokens "
            "share. Use another name, or give only the name for a token with those rights."
        )
