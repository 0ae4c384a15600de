from argparse import ArgumentParser
from typing import Any

from jobs.importers.command import SetCommand, repeated, set_name
from jobs.importers.sets import applying, telling
from jobs.importers.yaml_files import reading
from jobs.management.shell import shell_caller
from jobs.models.membership import Source


class Command(SetCommand):
    help = "Make a set of jobs agree with a YAML file, all or nothing. Pauses and cancels are kept."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument
        add(
            "--adopt", action="store_true", help="Overwrite jobs that have the file's keys and are in no set."
        )
        add("--take-from", action="append", type=set_name, metavar="SET", help="Let jobs move from this set.")

    def apply(self, text: str, options: dict[str, Any]) -> None:
        wishes = reading.read(text, options["team"], self.progress)
        take_from = repeated(options["take_from"])
        request = self.request(Source.YAML, options, adopt=options["adopt"], take_from=take_from)
        plan = applying.apply(wishes, request, shell_caller, self.progress)
        self.report(telling.of_steps(plan), plan, request)
