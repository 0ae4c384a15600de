"""Timeouts, keepalives and the stall check for a PostgreSQL engine."""

from typing import Any

from django.db.backends.postgresql import base

from runs.db.engines import FAILS_FAST, POSTGRESQL_OPTIONS, stalls


class GuardedPostgreSQL(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        return POSTGRESQL_OPTIONS | super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        stalls.watch(connection, conn_params, fails_fast=self.settings_dict.get(FAILS_FAST, False))
        return connection
