"""Django's SQLite backend, except that connecting never creates the file."""

from runs.db.engines.sqlite import GuardedSQLite


class DatabaseWrapper(GuardedSQLite):
    migrates_to_wal = True  # runs.db.checks reads this. Our `migrate` sets that mode, and the file keeps it.
    missing_file_hint = "Create it with `up` or `migrate`, or set TICKBOOK_DATA_DIR or DATABASE_URL."
