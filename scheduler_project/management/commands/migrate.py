import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.core.management.commands import migrate
from django.db import connection

from runs.db.availability import require_database
from runs.db.engines import sqlite
from runs.models import Secret
from scheduler_project.config import data_directory

logger = logging.getLogger(__name__)


class Command(migrate.Command):
    help = "Create the data directory and the SQLite database if needed, and bring the schema up to date."

    # handle() would be too late, because the system checks run before it, and they connect.
    def execute(self, *args: Any, **options: Any) -> Any:
        if options["plan"] or options["check_unapplied"]:
            require_database(migrated=False)
            return super().execute(*args, **options)
        file = sqlite.file_path()
        with _create_and_lock(file) if file else nullcontext():
            require_database(migrated=False)
            _create_secret_key()
            if not settings.TICKBOOK_ENCRYPTION_KEYS and (warning := _create_encryption_key()):
                logger.warning("TICKBOOK_ENCRYPTION_KEYS is not set. %s", warning)
            return super().execute(*args, **options)


@contextmanager
def _create_and_lock(file: Path) -> Iterator[None]:
    """Create the SQLite file in WAL mode, and make any other `migrate` wait until the block ends."""
    with _creating(file):
        data_directory.create(file.parent)
        directory = os.open(file.parent, os.O_RDONLY)
    try:
        # Lock the directory, because closing any descriptor of the file would drop SQLite's own locks on it.
        fcntl.flock(directory, fcntl.LOCK_EX)
        with _creating(file):
            if not file.exists():
                file.touch(mode=0o600)
        sqlite.enable_wal()
        yield
    finally:
        os.close(directory)


def _create_secret_key() -> None:
    file = settings.TICKBOOK_DATA_DIR / data_directory.SECRET_KEY_FILE
    if not os.environ.get("SECRET_KEY", "").strip() and not data_directory.stored_key(file):
        with _creating(file):
            settings.SECRET_KEY = data_directory.create_key(file)


def _create_encryption_key() -> str | None:
    """Create a key if that is safe, and return any warning. Only secrets need one, so no failure is fatal."""
    file = settings.TICKBOOK_DATA_DIR / data_directory.ENCRYPTION_KEYS_FILE
    if Secret._meta.db_table in connection.introspection.table_names() and Secret.objects.exists():
        return f"The database holds secrets, which a new key would not open. Set it, or restore {file}."
    try:
        keys = data_directory.create_key(file).split()
    except OSError as error:
        return f"No secret can be saved, since {file} cannot be made or read: {error.strerror}."
    settings.TICKBOOK_ENCRYPTION_KEYS += keys  # Extend it in place, since `conf` may have cached the list.
    if sqlite.file_path():
        return None
    return f"A key for secrets was made in {file}. With more than one machine, set it to that key on all."


@contextmanager
def _creating(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"Cannot create {file}: {error.strerror}.") from error
