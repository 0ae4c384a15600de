"""Transactions that a frozen process cannot keep open, and the one way in which loops share work."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from django.db import connection, transaction
from django.db.models import QuerySet

from runs.db import bulk

# A stopped process keeps its locks, and its peers pass over those rows in silence. The first limit ends
# a session that stops between statements, the second one that stops while it is being sent a result.
# The rest keep each query on its index: a queue goes from empty to 50,000 rows between two ANALYZEs, and
# only a plain index scan marks dead entries. All are local, because a pooler hands the connection on.
_LIMITS = (
    "SELECT set_config('idle_in_transaction_session_timeout', %(ms)s, true),"
    " set_config('tcp_user_timeout', %(ms)s, true), set_config('enable_seqscan', 'off', true),"
    " set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)"
)


@contextmanager
def bounded_atomic(idle_timeout_seconds: int = 4) -> Iterator[None]:
    outermost = not connection.in_atomic_block  # a caller's own transaction keeps the caller's limits
    with transaction.atomic():
        if outermost and connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute(_LIMITS, {"ms": str(idle_timeout_seconds * 1000)})
        yield


@contextmanager
def indexed_reads() -> Iterator[None]:
    """For reads that must keep to their indexes. On SQLite a transaction would take the write lock."""
    with bounded_atomic() if connection.vendor == "postgresql" else nullcontext():
        yield


def lock_available(rows: QuerySet[Any, Any], limit: int | None = None) -> list[Any]:
    """Lock and read the rows that nobody else holds. On SQLite the transaction holds the only write lock.

    The rows are read here, at once: as a subquery, LIMIT with SKIP LOCKED can lock more than the limit.
    """
    return bulk.read(rows.select_for_update(skip_locked=True, no_key=True, of=("self",))[:limit])


def lock(rows: QuerySet[Any, Any]) -> list[Any]:
    """Wait for the rows, in order of id, and read them as they then are."""
    return list(rows.select_for_update(no_key=True, of=("self",)).order_by("pk"))


def has_rows(rows: QuerySet[Any, Any]) -> bool:
    """A look before a transaction. Unlike exists() it keeps the ordering, and with it the index."""
    return bool(rows.values_list("pk")[:1])
