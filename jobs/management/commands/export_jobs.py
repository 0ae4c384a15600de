import io
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from jobs.importers.yaml_files.writer import write_yaml
from jobs.management.file_commands import FileCommand, parse_set, parse_team
from jobs.management.lookups import find_team
from jobs.models import Job, JobSet
from runs.db import clock


class Command(FileCommand):
    help = "Write jobs to standard output, as YAML that sync_jobs reads."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--set", type=parse_set, metavar="NAME", help="Export only this set's jobs.")
        parser.add_argument("--team", type=parse_team, metavar="T", help="Export only this team's jobs.")

    def run_from_argv(self, argv: list[str]) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # sync_jobs reads UTF-8 in any locale.
        super().run_from_argv(argv)

    def handle(self, *args: Any, **options: Any) -> None:
        jobs = Job.objects.all()
        if name := options["set"]:
            if not JobSet.objects.filter(name=name).exists():
                known = ", ".join(JobSet.objects.order_by("name").values_list("name", flat=True)[:50])
                raise CommandError(f"There is no set {name}." + (known and f" There are: {known}."))
            jobs = jobs.filter(membership__set_name=name)
        if name := options["team"]:
            jobs = jobs.filter(team=find_team(name))
        for text in write_yaml(jobs, clock.now(), one_set=bool(options["set"])):
            self.stdout.write(text, ending="")
