"""What a task does to its database session ends with the task."""

import pytest
from django import db
from django.db import connection
from django.db.backends.signals import connection_created

from runs.db.transactions import bounded_atomic
from runs.executors.python.task_process.db_connections import ConnectionCleaner
from runs.models import Queue

pytestmark = pytest.mark.postgres


@pytest.fixture
def connections(transactional_db, monkeypatch):
    connection.ensure_connection()
    monkeypatch.setattr(db.connections["default"], "close_at", None)
    monkeypatch.setattr(db.connections["default"], "execute_wrappers", [])
    connections = ConnectionCleaner()
    yield connections
    connection_created.disconnect(connections._on_connection_created)


@pytest.mark.parametrize(
    "statement",
    [
        "SET search_path = tenant",
        "SELECT set_config('statement_timeout', '300', false)",
        "create temp table staging (a int)",
        "SELECT pg_try_advisory_lock(5)",
    ],
)
def test_a_connection_whose_session_was_changed_is_closed(connections, statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
    connections.clean()
    assert connection.connection is None


def test_a_connection_with_an_unchanged_session_is_kept(connections):
    with bounded_atomic():
        Queue.objects.filter(name="none").update(paused=True)
    connections.clean()
    assert connection.connection is not None
