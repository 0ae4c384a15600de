"""A SQLite engine that never creates the file by connecting."""

import os
import sqlite3
from typing import Any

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
