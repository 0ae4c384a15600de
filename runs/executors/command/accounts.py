"""Looks up the Unix account that a command runs as."""

import os
import pwd
from functools import cache
from typing import NamedTuple


class StartError(Exception):
    """The command could not be started. The message becomes the attempt's error."""


class Account(NamedTuple):
    name: str
    home: str
    uid: int
    gid: int
    groups: frozenset[int]


@cache
def own_account() -> Account | None:
    """Return this process's account, or None if its uid has no entry, as in some containers."""
    try:
        entry = pwd.getpwuid(os.geteuid())
    except KeyError:
        return None
    return Account(entry.pw_name, entry.pw_dir, entry.pw_uid, entry.pw_gid, frozenset())


def find_account(name: str) -> Account:
    """Return the named account if this worker can run commands as it. This may block on LDAP."""
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise StartError(f"The command cannot run as {name}: this machine has no such user.") from None
    # Only root switches. Any other user with CAP_SETUID would pass that capability on to the command.
    if os.geteuid() not in (0, entry.pw_uid):
        worker = own.name if (own := own_account()) else f"uid {os.geteuid()}"
        raise StartError(
            f"The command cannot run as {name}: this worker runs as {worker}. "
            f"Serve the job's queue with a worker that runs as {name} or as root."
        )
    groups = frozenset(os.getgrouplist(entry.pw_name, entry.pw_gid))
    return Account(entry.pw_name, entry.pw_dir, entry.pw_uid, entry.pw_gid, groups)


def needs_switch(account: Account) -> bool:
    """Return whether the worker is root, and has other ids or groups than the account."""
    own = (0, os.getegid(), frozenset({os.getegid(), *os.getgroups()}))
    return os.geteuid() == 0 and own != (account.uid, account.gid, account.groups)
