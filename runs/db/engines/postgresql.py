"""Timeouts, keepalives and the stall check for a PostgreSQL engine, and a lock timeout for migrations."""

from typing import Any, Self

from django.db.backends.postgresql import base, schema

from runs.db.engines import FAILS_FAST, POSTGRESQL_OPTIONS, stall_watchdog

# A waiting ALTER blocks every scheduler and worker behind it. The setting is local to the transaction, or it
# would leak through PgBouncer. A timeout that the operator has set is kept.
LIMIT_LOCK_WAITS = "SELECT set_config('lock_timeout', '5s', true) WHERE current_setting('lock_timeout') = '0'"


class GuardedPostgreSQL(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        return POSTGRESQL_OPTIONS | super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        stall_watchdog.watch(connection, conn_params, fails_fast=self.settings_dict.get(FAILS_FAST, False))
        return connection


class LockTimeoutSchemaEditor(schema.DatabaseSchemaEditor):
    def __enter__(self) -> Self:
        super().__enter__()
        self.execute(LIMIT_LOCK_WAITS)
        return self
