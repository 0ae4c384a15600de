from typing import Any

from jobs.importers.command import SetCommand
from jobs.importers.sets import applying, telling
from jobs.importers.yaml_files import reading
from jobs.management.shell import shell_caller
from jobs.models.membership import Source


class Command(SetCommand):
    help = (
        "Make a set of jobs agree with a YAML file, all or nothing. Pauses and cancels are kept. "
        "The file is a list of jobs with the API's fields, as export_jobs writes it."
    )

    def apply(self, text: str, options: dict[str, Any]) -> None:
        wishes = reading.read(text, options["team"], self.progress)
        request = self.request(Source.YAML, options)
        plan = applying.apply(wishes, request, shell_caller, self.progress)
        self.report(telling.of_steps(plan), plan, request)
