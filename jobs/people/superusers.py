"""Keeps at least one superuser who can log in to the console."""

from collections.abc import Collection
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Q

from runs.access.sessions import may_log_in
from runs.db.transactions import lock
from runs.errors import Conflict


def lock_with_superusers(ids: Collection[Any]) -> list[Any]:
    """Lock and return these accounts and all superusers, so that accounts change one at a time."""
    return lock(get_user_model()._default_manager.filter(Q(is_superuser=True) | Q(pk__in=ids)))


def check_one_remains(losing_access: Collection[Any], by: Any, *, saving: bool = True) -> None:
    """Raise Conflict if no superuser could log in without these accounts.

    Call it in the transaction that makes the change: its locks stop two superusers removing each other.
    A page that only asks for a confirmation is not `saving`, and takes no lock.
    """
    ids = {account.pk for account in losing_access}
    if saving:
        lock_with_superusers(ids)
    # Read after the lock, since a statement that waited misses rows that began to match meanwhile.
    superusers = list(get_user_model()._default_manager.filter(is_superuser=True))
    others = [account for account in superusers if account.pk not in ids]
    # An account with no password may have only tokens. The user who asks has logged in, so they count.
    remains = any(may_log_in(other) and (other.has_usable_password() or other == by) for other in others)
    if len(others) < len(superusers) and not remains:
        whose = "your own" if by.pk in ids else "this account's"
        message = f"You cannot take away {whose} access: no other superuser could log in. Add one first."
        raise Conflict({"detail": message})
