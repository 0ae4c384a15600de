"""Django's PostgreSQL backend, except that it gives up on a stalled connection, and a migration on a lock."""

from typing import Self

from django.db.backends.postgresql import schema

from runs.db.engines.postgresql import GuardedPostgreSQL


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    def __enter__(self) -> Self:
        super().__enter__()
        # A waiting ALTER blocks every scheduler and worker behind it. The setting is local to the
        # transaction, or it would leak through PgBouncer; one that the operator made stays.
        self.execute(
            "SELECT set_config('lock_timeout', '5s', true) WHERE current_setting('lock_timeout') = '0'"
        )
        return self


class DatabaseWrapper(GuardedPostgreSQL):
    SchemaEditorClass = DatabaseSchemaEditor
