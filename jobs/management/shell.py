"""Who is at the terminal."""

import os
import pwd

from runs import clock
from runs.access import Caller


def shell_caller() -> Caller:
    """Whoever can run a command holds the database's credentials, so the name is a record and no check."""
    return Caller(_os_user(), clock.now())


def _os_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container may run as a number that has no account.
        return f"uid {os.getuid()}"
