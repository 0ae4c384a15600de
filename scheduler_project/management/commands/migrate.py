import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.core.management.commands import migrate
from django.db import connection

from runs.db.availability import require_database
from runs.models import Secret
from scheduler_project.config import data_directory

logger = logging.getLogger(__name__)


class Command(migrate.Command):
    help = "Creates the data folder and the SQLite database if need be, and brings the schema up to date."

    # Not in handle(): the system checks come before that, and they connect.
    def execute(self, *args: Any, **options: Any) -> Any:
        if options["plan"] or options["check_unapplied"]:
            require_database(migrated=False)
            return super().execute(*args, **options)
        with _sqlite_file(Path(connection.settings_dict["NAME"])):
            require_database(migrated=False)
            _create_secret_key()
            if not settings.TICKBOOK_ENCRYPTION_KEYS and (notice := _create_encryption_key()):
                logger.warning("TICKBOOK_ENCRYPTION_KEYS is not set. %s", notice)
            return super().execute(*args, **options)


@contextmanager
def _sqlite_file(file: Path) -> Iterator[None]:
    if connection.vendor != "sqlite":
        yield
        return
    with _creating(file):
        data_directory.create_folder(file.parent)
        folder = os.open(file.parent, os.O_RDONLY)
    try:
        # Two first starts take turns. The lock is on the folder, since closing any descriptor of the
        # file would drop the locks that SQLite holds on it.
        fcntl.flock(folder, fcntl.LOCK_EX)
        with _creating(file):
            if not file.exists():
                file.touch(mode=0o600)
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA journal_mode = WAL")  # Kept in the file, for every later connection.
        yield
    finally:
        os.close(folder)


def _create_secret_key() -> None:
    file = settings.TICKBOOK_DATA_DIR / data_directory.SECRET_KEY_FILE
    if not os.environ.get("SECRET_KEY", "").strip() and not data_directory.stored_key(file):
        with _creating(file):
            settings.SECRET_KEY = data_directory.create_key(file)


def _create_encryption_key() -> str | None:
    """Returns what the operator should know. Only secrets need a key, so nothing here is fatal."""
    file = settings.TICKBOOK_DATA_DIR / data_directory.ENCRYPTION_KEYS_FILE
    if Secret._meta.db_table in connection.introspection.table_names() and Secret.objects.exists():
        return f"The database holds secrets, which a new key would not open. Set it, or restore {file}."
    try:
        keys = data_directory.create_key(file).split()
    except OSError as error:
        return f"No secret can be saved, since {file} cannot be made or read: {error.strerror}."
    settings.TICKBOOK_ENCRYPTION_KEYS += keys  # In place, for `conf` may hold the list.
    if connection.vendor == "sqlite":
        return None
    return f"A key for secrets was made in {file}. With more than one machine, set it to that key on all."


@contextmanager
def _creating(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"Cannot create {file}: {error.strerror}.") from error
