"""What Tickbook's commands share: a usable database before they begin, and one line when they fail."""

import errno
import io
import logging
import os
import re
import select
import signal
import sys
import time
from typing import Any

from django import db
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from runs.errors import Refused
from runs.version import version

logger = logging.getLogger(__name__)

# Waiting cures none of these. libpq gives a failed connection no error code, only text.
_MISTAKES = ("authentication failed", "no password supplied", "does not exist", "pg_hba.conf", "invalid ")

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# What a terminal would obey: control characters, and the marks that reorder or break a line.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class ServerDown(CommandError):
    """The database server does not answer now, but may later."""


class TerseParser(CommandParser):
    def print_usage(self, file: Any = None) -> None:
        """A bad flag gets one line, without the usage above it. `--help` does not come this way."""


class TickbookCommand(BaseCommand):
    # The checks import the URLconf, and with it the whole API and admin.
    requires_system_checks = []

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.__class__ = TerseParser  # Django offers no way to choose it
        return parser

    def get_version(self) -> str:
        return version()

    def waits_for_database(self, options: dict[str, Any]) -> bool:
        """A long-running loop returns True, so that it can start while the server is down."""
        return False

    def prepare_database(self, options: dict[str, Any]) -> None:
        if self.waits_for_database(options):
            wait_for_database()
        else:
            require_database()

    def run_from_argv(self, argv: list[str]) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for a locale that lacks a name's letters
        try:
            try:
                super().run_from_argv(argv)
            finally:
                if sys.stdout:
                    sys.stdout.flush()
        except BrokenPipeError:
            if not _reader_has_left():
                raise
            _drop_output()
            sys.exit(128 + signal.SIGPIPE)  # as after `| head`
        except OSError as error:
            if error.errno not in _NO_ROOM or "--traceback" in argv:
                raise
            _drop_output()
            where = f" {error.filename}" if error.filename else ""
            sys.exit(f"CommandError: Cannot write{where}: {error.strerror}.")

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            self.prepare_database(options)
            return super().execute(*args, **options)
        except Refused as error:
            raise CommandError(inert(" ".join(str(error).split()))) from error
        except db.Error as error:
            raise CommandError(explain(error)) from error


def inert(text: str, keep: str = "") -> str:
    """Users' text for a terminal, with an escape in place of each character that it would obey."""
    return _ACTIVE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def require_database(*, migrated: bool = True) -> None:
    try:
        connection.ensure_connection()
        if migrated and _lacks_migrations():
            raise CommandError(f"{_database()} lacks migrations. Apply them with `migrate`.")
    except db.Error as error:
        may_pass = (
            connection.vendor != "sqlite"
            and isinstance(error, db.OperationalError)
            and not any(mistake in str(error) for mistake in _MISTAKES)
        )
        raise (ServerDown if may_pass else CommandError)(explain(error)) from error


def wait_for_database() -> None:
    # Nothing is in hand yet, so a request to stop is met at once.
    stops = (signal.SIGTERM, signal.SIGINT)
    handlers: dict[signal.Signals, Any] = {}
    try:
        while True:
            try:
                require_database()
                break
            except ServerDown as error:
                connection.close()
                if not handlers:
                    handlers = {stop: signal.signal(stop, lambda *_: sys.exit(0)) for stop in stops}
                    logger.warning("Waiting for the database. %s", error)
                time.sleep(0.5)
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    if handlers:
        logger.info("The database answers.")


def explain(error: db.Error) -> str:
    """One line that says which database failed and why."""
    cause = str(error).strip().partition("\n")[0]
    return f"{_database()}: {' '.join(cause.split())}"


def _reader_has_left() -> bool:
    watch = select.poll()
    watch.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return bool(watch.poll(0))


def _drop_output() -> None:
    """Python flushes once more as it exits, and must find nothing to complain of."""
    if sys.stdout:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _database() -> str:
    given = connection.settings_dict
    if connection.vendor == "sqlite":
        return f"Database {given['NAME']}"
    host = given["HOST"] or given["OPTIONS"].get("host") or "this machine"
    return f"Database {given['NAME']} on {host}" + (f" port {given['PORT']}" if given["PORT"] else "")


def _lacks_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
