"""Base classes of Tickbook's commands, which check the database first and report a failure in one line."""

import errno
import io
import os
import select
import signal
import sys
from typing import Any

from django import db
from django.core.management.base import BaseCommand, CommandError, CommandParser

from runs.checks import LOOP_TAG
from runs.db.availability import describe_error, require_database, wait_for_database
from runs.db.engines.loop_connection import loop_connection
from runs.errors import Refused
from runs.executors import sentry
from runs.formats.humanize import escape_controls
from runs.version import version

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class TerseParser(CommandParser):
    def print_usage(self, file: Any = None) -> None:
        """Print no usage above an error, so that it is one line. `--help` does not call this."""


class TickbookCommand(BaseCommand):
    # The system checks would import the URLconf, and with it the whole API and admin.
    requires_system_checks = []

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.__class__ = TerseParser  # BaseCommand names its parser class, and has no hook for another.
        return parser

    def get_version(self) -> str:
        return version()

    def prepare_database(self, options: dict[str, Any]) -> None:
        """Make sure that the database is usable. A command that needs none overrides this."""
        require_database()

    def run_from_argv(self, argv: list[str]) -> None:
        """Run the command, and exit cleanly if its output goes to a closed pipe or a full disk."""
        sentry.keep_secrets_out_of_events()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
        try:
            try:
                super().run_from_argv(argv)
            finally:
                if sys.stdout:
                    sys.stdout.flush()
        except BrokenPipeError:
            if not _stdout_is_closed():
                raise
            _discard_output()
            sys.exit(128 + signal.SIGPIPE)  # Any program exits so after `| head`.
        except OSError as error:
            if error.errno not in _NO_SPACE_ERRNOS or "--traceback" in argv:
                raise
            _discard_output()
            where = f" {error.filename}" if error.filename else ""
            sys.exit(f"CommandError: Cannot write{where}: {error.strerror}.")

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            self.prepare_database(options)
            return super().execute(*args, **options)
        except Refused as error:
            raise CommandError(escape_controls(" ".join(str(error).split()))) from error
        except db.Error as error:
            raise CommandError(describe_error(error)) from error


class LoopCommand(TickbookCommand):
    """A scheduler or a worker. It has a `--once` flag, and a guarded connection of its own."""

    requires_system_checks = [LOOP_TAG]

    def prepare_database(self, options: dict[str, Any]) -> None:
        if options["once"]:
            require_database()
        else:
            wait_for_database()

    def execute(self, *args: Any, **options: Any) -> Any:
        with loop_connection():
            return super().execute(*args, **options)


def _stdout_is_closed() -> bool:
    poll = select.poll()
    poll.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return bool(poll.poll(0))


def _discard_output() -> None:
    """Redirect stdout to nowhere, because Python flushes it again at exit, and would report that failure."""
    if sys.stdout:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
