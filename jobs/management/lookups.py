"""Who is at the terminal, and the team that they name."""

import os
import pwd

from django.contrib.auth.models import Group
from django.core.management.base import CommandError

from runs.access.callers import Caller
from runs.db import clock


def shell_caller() -> Caller:
    """Whoever can run a command holds the database's credentials, so the name is a record and no check."""
    return Caller(_os_user(), clock.now())


def find_team(name: str) -> Group:
    if team := Group.objects.filter(name=name).first():
        return team
    raise CommandError(f"There is no team {name[:200]!r}.")


def _os_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container may run as a number that has no account.
        return f"uid {os.getuid()}"
