"""Steps for migrations that run beside a working fleet, on tables with millions of rows.

A migration that changes columns is atomic and quick. The slow steps go into a second one with
`atomic = False`. Nothing rolls that back after an interruption, so each of its steps is safe to repeat.

A released migration is never edited, so keep this module's path and its names.
"""

from collections import defaultdict
from typing import Any

from django.contrib.postgres import operations as postgresql
from django.db import migrations, models, transaction
from django.db.models.functions import Left

from runs.db.engines.postgresql import LIMIT_LOCK_WAITS
from runs.targets.http import MAX_URL, host_in_json

_RUNS_PER_BATCH = 500


def limit_lock_waits(apps: Any, schema_editor: Any) -> None:
    """Make this migration fail if a table stays busy. A host project's own engine would wait for ever."""
    if _is_postgresql(schema_editor):
        schema_editor.execute(LIMIT_LOCK_WAITS)


class AddIndex(migrations.AddIndex):
    """Builds an index unless it exists. PostgreSQL builds it concurrently."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        if not _has_usable_index(schema_editor, self.index.name):
            _drop_index(schema_editor, self.index.name)  # An interrupted build leaves an invalid one.
            add = postgresql.AddIndexConcurrently if _is_postgresql(schema_editor) else migrations.AddIndex
            add(self.model_name, self.index).database_forwards(app_label, schema_editor, from_state, to_state)


class RemoveIndex(migrations.RemoveIndex):
    """Drops an index if it exists. PostgreSQL drops it concurrently."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        _drop_index(schema_editor, self.name)


class AddConstraintNotValid(postgresql.AddConstraintNotValid):
    """Adds a check for new writes, without reading the table. SQLite checks the stored rows at once."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        base = postgresql.AddConstraintNotValid if _is_postgresql(schema_editor) else migrations.AddConstraint
        base.database_forwards(self, app_label, schema_editor, from_state, to_state)


class ValidateConstraint(postgresql.ValidateConstraint):
    """Checks the rows that `AddConstraintNotValid` left unread, without blocking writes."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        if _is_postgresql(schema_editor):
            super().database_forwards(app_label, schema_editor, from_state, to_state)


def fill_hosts(apps: Any, schema_editor: Any) -> None:
    """Give the unfinished HTTP runs their `host`. One that is locked keeps none, and runs all the same."""
    database = schema_editor.connection.alias
    runs = apps.get_model("tickbook_runs", "Run").objects.using(database)
    ids = list(runs.filter(finished_at=None, kind="http", host="").values_list("id", flat=True))
    head = Left("target_json", MAX_URL + 100, output_field=models.TextField())  # The URL comes first.
    for start in range(0, len(ids), _RUNS_PER_BATCH):
        with transaction.atomic(database):
            batch = runs.filter(id__in=ids[start : start + _RUNS_PER_BATCH])
            ids_by_host = defaultdict(list)
            for run_id, text in batch.select_for_update(skip_locked=True).values_list("id", head):
                ids_by_host[host_in_json(text)].append(run_id)
            for host, run_ids in ids_by_host.items():
                runs.filter(id__in=run_ids).update(host=host)


def _is_postgresql(schema_editor: Any) -> bool:
    return bool(schema_editor.connection.vendor == "postgresql")


def _has_usable_index(schema_editor: Any, name: str) -> bool:
    if schema_editor.collect_sql:  # `sqlmigrate` shows every statement.
        return False
    with schema_editor.connection.cursor() as cursor:
        if _is_postgresql(schema_editor):
            cursor.execute("SELECT 1 FROM pg_index WHERE indexrelid = to_regclass(%s) AND indisvalid", [name])
        else:
            cursor.execute("SELECT 1 FROM sqlite_master WHERE type = 'index' AND name = %s", [name])
        return cursor.fetchone() is not None


def _drop_index(schema_editor: Any, name: str) -> None:
    concurrently = " CONCURRENTLY" if _is_postgresql(schema_editor) else ""
    schema_editor.execute(f"DROP INDEX{concurrently} IF EXISTS {schema_editor.quote_name(name)}")
