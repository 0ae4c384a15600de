"""Django's SQLite backend, except that connecting never creates the file."""

import os
import sqlite3
from typing import Any

from django.db.backends.sqlite3 import base


class DatabaseWrapper(base.DatabaseWrapper):
    migrates_to_wal = True  # For runs.checks. Our `migrate` sets that mode, and the file keeps it.

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # A command started in the wrong directory must not find an empty database and call it idle.
        try:
            os.stat(conn_params["database"])
        except FileNotFoundError:
            raise sqlite3.OperationalError(
                "there is no such file. Create it with `up` or `migrate`, "
                "or set TICKBOOK_DATA_DIR or DATABASE_URL."
            ) from None
        except OSError as error:
            raise sqlite3.OperationalError(error.strerror) from None
        return super().get_new_connection(conn_params)
