"""Cleans up the database connections of a task process, as Django does around a request."""

import re
import threading
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

# These statements have an effect that lasts as long as the connection. A false match only reconnects.
_CHANGES_SESSION = re.compile(
    r"(?:^|;|\*/)\s*(?:SET\s+(?!LOCAL|CONSTRAINTS|TRANSACTION)|LISTEN|PREPARE|DECLARE|ATTACH|PRAGMA)"
    r"|\bTEMP(?:ORARY)?\s|pg_temp|advisory_lock|set_config\((?![^()]*(?:\(\w+\)s[^()]*)?true\))",
    re.IGNORECASE,
)


class ConnectionCleaner:
    def __init__(self) -> None:
        # Asking Django which connections are open costs more than a short task does.
        self._main = {each for each in connections.all(initialized_only=True) if each.connection is not None}
        self._of_threads: WeakKeyDictionary[BaseDatabaseWrapper, threading.Thread] = WeakKeyDictionary()
        self._changed: set[BaseDatabaseWrapper] = set()
        for connection in self._main:
            self._watch(connection)
        connection_created.connect(self._on_connection_created)

    def clean(self) -> None:
        """Close the main thread's connections that are broken, too old, in a transaction, or changed."""
        for connection in tuple(self._main):
            with suppress(Exception):  # The task's outcome stands, whatever state it left behind.
                if connection.in_atomic_block:
                    # Closing rolls it back, but Django would refuse to reconnect this object.
                    self._main.discard(connection)
                    del connections[connection.alias]
                    connection.close()
                elif connection in self._changed:
                    connection.close()
                else:
                    connection.close_if_unusable_or_obsolete()
                    connection.queries_log.clear()
            if connection.connection is None:
                self._main.discard(connection)
        self._changed.clear()

    def close_thread_connections(self, *, except_for: Container[threading.Thread]) -> None:
        """Close the connections of threads that have ended or are idle. Django never does."""
        for reference in self._of_threads.keyrefs():
            connection = reference()
            if connection is not None and self._of_threads.pop(connection) not in except_for:
                connection.inc_thread_sharing()
                with suppress(Exception):
                    connection.close()
                connection.dec_thread_sharing()

    def _on_connection_created(self, connection: BaseDatabaseWrapper, **_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._main.add(connection)
            self._watch(connection)
        else:
            self._of_threads[connection] = threading.current_thread()

    def _watch(self, connection: BaseDatabaseWrapper) -> None:
        self._changed.discard(connection)  # What the project sets on every new connection is not a change.
        if self._check_sql not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, self._check_sql)  # Django removes others from the end.

    def _check_sql(self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any) -> Any:
        if not isinstance(sql, str) or _CHANGES_SESSION.search(sql):
            self._changed.add(context["connection"])
        return execute(sql, params, many, context)
