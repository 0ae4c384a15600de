"""Look up the OS user who runs a command, and what their flags name."""

import os
import pwd

from django.contrib.auth.models import Group
from django.core.management.base import CommandError

from runs.access.callers import Caller
from runs.db import clock


def shell_caller() -> Caller:
    """Return an unrestricted caller, named after the OS user. They have the database's credentials anyway."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container may run as a user id that has no account.
        name = f"uid {os.getuid()}"
    return Caller(name, clock.now())


def find_team(name: str) -> Group:
    if team := Group.objects.filter(name=name).first():
        return team
    raise CommandError(f"There is no team {name[:200]!r}.")


def as_set(values: list[str] | str | None) -> frozenset[str]:
    """Return the values of a repeatable flag. call_command() may pass a plain string for one."""
    return frozenset([values] if isinstance(values, str) else values or ())
