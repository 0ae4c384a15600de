"""Django's PostgreSQL backend, except that it gives up on a stalled connection, and a migration on a lock."""

from typing import Any, Self

from django.db.backends.postgresql import base, schema

from runs import stalls
from scheduler_project.database.postgresql import DEFAULT_OPTIONS


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    def __enter__(self) -> Self:
        super().__enter__()
        # A waiting ALTER blocks every scheduler and worker behind it. The setting is local to the
        # transaction, or it would leak through PgBouncer; one that the operator made stays.
        self.execute(
            "SELECT set_config('lock_timeout', '5s', true) WHERE current_setting('lock_timeout') = '0'"
        )
        return self


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = DatabaseSchemaEditor

    def get_connection_params(self) -> dict[str, Any]:
        return DEFAULT_OPTIONS | super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        stalls.watch(connection, conn_params)
        return connection
