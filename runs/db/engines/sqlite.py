"""A SQLite engine that never creates the file by connecting, and what `migrate` needs to create it."""

import os
import sqlite3
from pathlib import Path
from typing import Any

from django.db import connection
from django.db.backends.sqlite3 import base


class GuardedSQLite(base.DatabaseWrapper):
    missing_file_hint = "Create it with `migrate`."

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # A command started in the wrong directory must not create an empty database and report no work.
        if not str(name := conn_params["database"]).startswith("file:"):  # A URI has its own `mode`.
            try:
                os.stat(name)
            except FileNotFoundError:
                raise sqlite3.OperationalError(f"there is no such file. {self.missing_file_hint}") from None
            except OSError as error:
                raise sqlite3.OperationalError(error.strerror) from None
        return super().get_new_connection(conn_params)


def file_path() -> Path | None:
    """Return the default database's file, or None if it is not SQLite."""
    return Path(connection.settings_dict["NAME"]) if connection.vendor == "sqlite" else None


def enable_wal() -> None:
    """Switch to WAL mode, which the file keeps for every later connection."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA journal_mode = WAL")
