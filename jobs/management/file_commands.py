"""What the commands for files of jobs share: their flags, their input, and how they speak."""

import gc
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable
from itertools import chain
from typing import Any

from django.core.management.base import CommandError, CommandParser

from jobs.importers.errors import InvalidFile
from jobs.importers.file_text import decode
from jobs.importers.progress import CHUNK
from jobs.importers.sync import plan_report
from jobs.importers.sync.plan import Plan, Request
from runs.formats.humanize import escape_controls
from runs.management.base import TickbookCommand

MOST_BYTES = 256 * 1024 * 1024
MOST_PROBLEMS = 1000

_SET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,99}")


def set_name(text: str) -> str:
    if not _SET_NAME.fullmatch(text):
        raise ArgumentTypeError(
            "Use up to 100 letters, digits and . _ @ -, beginning with a letter or a digit."
        )
    return text


def team_name(text: str) -> str:
    if not (0 < len(text) <= 150 and text.isprintable() and text == text.strip()):
        raise ArgumentTypeError("Use 1 to 150 printable characters, with no space at either end.")
    return text


class FileCommand(TickbookCommand):
    suppressed_base_arguments = {"--version", "--settings", "--pythonpath", "--no-color", "--force-color"}

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        # With abbreviations, a new flag could change what an old script means.
        return super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)


class SetCommand(FileCommand):
    """Applies a file to a set."""

    prune_help = "Cancel the set's jobs that the file no longer has."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("file", metavar="FILE", help="The file to read; - is standard input.")
        add("--set", required=True, type=set_name, metavar="NAME", help="A name for this file's jobs.")
        add("--team", type=team_name, metavar="T", help="For jobs that name no team. It is made if need be.")
        add("--prune", action="store_true", help=self.prune_help)
        add("--dry-run", action="store_true", help="Show the plan, any drift and any error; store nothing.")
        add("--restore", action="append", metavar="KEY", help="Bring back this job, though it was cancelled.")
        add("--adopt", action="store_true", help="Overwrite jobs in no set that have the file's keys.")
        add("--take-from", action="append", type=set_name, metavar="SET", help="Let jobs move from this set.")

    def run_from_argv(self, argv: list[str]) -> None:
        gc.set_threshold(100_000)  # nearly all that it makes lives to the end, so collecting finds nothing
        super().run_from_argv(argv)

    def apply(self, text: str, options: dict[str, Any], /) -> None:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        self._quiet, self._told = not options["verbosity"], ("", 0)
        file = "standard input" if options["file"] == "-" else options["file"]
        try:
            self.apply(decode(_read(options["file"])), options)
        except InvalidFile as wrong:
            lines = [escape_controls(problem.within(file)) for problem in wrong.problems[:MOST_PROBLEMS]]
            if len(lines) == 1:
                raise CommandError(lines[0]) from None
            self.stderr.write("\n".join(lines))
            shown = f", the first {len(lines):,} shown" if len(lines) < len(wrong.problems) else ""
            count = len(wrong.problems)
            raise CommandError(
                f"{escape_controls(file)} has {count:,} errors{shown}. Nothing was stored."
            ) from None

    def request(self, source: str, options: dict[str, Any], **more: Any) -> Request:
        flags = {name: options[name] for name in ("prune", "dry_run", "adopt")}
        lists: dict[str, Any] = {name: _repeated(options[name]) for name in ("restore", "take_from")}
        return Request(options["set"], source, **flags, **lists, **more)

    def report(self, lines: Iterable[str], plan: Plan, request: Request) -> None:
        try:
            for line in chain(
                lines, plan_report.of_absent(plan, request), [plan_report.summary(plan, request)]
            ):
                self.stdout.write(escape_controls(line))
            self.stdout.flush()  # so that the warnings come last
        finally:
            self.warn(plan_report.warnings(plan, request))

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self.stderr.write(f"Warning: {escape_controls(warning)}")

    def progress(self, stage: str, done: int, total: int) -> None:
        """A line for each fifth of a long stage, which suits a log as well as a terminal."""
        if total > CHUNK and not self._quiet and (mark := (stage, 5 * done // total)) != self._told:
            self._told = mark
            self.stderr.write(f"{stage}: {done:,} of {total:,}", style_func=str)


def _repeated(given: list[str] | str | None) -> set[str]:
    return {given} if isinstance(given, str) else set(given or ())  # call_command passes a plain string


def _read(file: str) -> bytes:
    try:
        if file == "-":
            data = sys.stdin.buffer.read(MOST_BYTES + 1)
        else:
            with open(file, "rb") as opened:
                data = opened.read(MOST_BYTES + 1)
    except IsADirectoryError:
        raise InvalidFile.at(
            0, "This is a directory. Give one file, and each file a set of its own."
        ) from None
    except OSError as error:
        raise InvalidFile.at(0, f"It cannot be read: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise InvalidFile.at(0, f"It is larger than {MOST_BYTES >> 20} MiB. Split it into several sets.")
    return data
