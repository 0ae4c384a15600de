from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser, DjangoHelpFormatter

from jobs.management.job_subcommands import SUBCOMMANDS
from jobs.management.job_subcommands.printer import Screen
from jobs.models import Job
from runs.management.base import TerseParser, TickbookCommand


class _Help(DjangoHelpFormatter, RawDescriptionHelpFormatter):
    """Keeps each example on its line."""


class Command(TickbookCommand):
    help = "Look at jobs, and pause, resume, cancel or run them. The audit trail names your OS user."
    suppressed_base_arguments = {"--version", "--verbosity", "--force-color", "--skip-checks"}

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        self._prog = f"{Path(prog_name).name} {subcommand}"
        examples = self._examples([verb.examples[0] for verb in SUBCOMMANDS.values()])
        epilog = f"{examples}\n\nEach verb has its own --help, and takes --json."
        return super().create_parser(prog_name, subcommand, formatter_class=_Help, epilog=epilog, **kwargs)

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", title="verbs", metavar="VERB", parser_class=TerseParser)
        for name, verb in SUBCOMMANDS.items():
            own = verbs.add_parser(
                name,
                help=verb.summary,
                description=verb.summary,
                epilog=self._examples(list(verb.examples)),
                formatter_class=_Help,
                allow_abbrev=False,  # or a new flag could change what an old script means
            )
            verb.add_arguments(own)
            own.add_argument("--json", action="store_true", help="Print what the API would answer.")
            for flag in ("--no-color", "--traceback"):  # Django's own, which people also type last
                own.add_argument(flag, action="store_true", default=SUPPRESS, help=SUPPRESS)

    def prepare_database(self, options: dict[str, Any]) -> None:
        if not options["verb"]:
            raise CommandError(f"Give a verb: {', '.join(SUBCOMMANDS)}. --help has examples.")
        if SUBCOMMANDS[options["verb"]].needs_database(options):
            super().prepare_database(options)

    def handle(self, *args: Any, **options: Any) -> None:
        screen = Screen(self.stdout, self.stderr, as_json=options["json"], colour=not options["no_color"])
        try:
            SUBCOMMANDS[options["verb"]](options, screen).perform()
        except Job.DoesNotExist:
            raise CommandError("The job has just been deleted.") from None

    def _examples(self, lines: list[str]) -> str:
        return "\n".join(["examples:", *(f"  {self._prog} {line}" for line in lines)])
