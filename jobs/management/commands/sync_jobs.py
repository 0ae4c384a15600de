from typing import Any

from jobs.importers.sync import apply, plan_report
from jobs.importers.yaml_files import reader
from jobs.management.file_commands import SetCommand
from jobs.management.lookups import shell_caller
from jobs.models.job_set import JobSetSource


class Command(SetCommand):
    help = (
        "Make a set of jobs agree with a YAML file, all or nothing. Pauses and cancels are kept. "
        "The file is a list of jobs with the API's fields, as export_jobs writes it."
    )

    def apply(self, text: str, options: dict[str, Any]) -> None:
        wishes = reader.read(text, options["team"], self.progress)
        request = self.request(JobSetSource.YAML, options)
        plan = apply.apply(wishes, request, shell_caller, self.progress)
        self.report(plan_report.of_steps(plan), plan, request)
