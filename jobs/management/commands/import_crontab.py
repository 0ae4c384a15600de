from argparse import ArgumentParser, BooleanOptionalAction
from dataclasses import asdict
from itertools import chain
from typing import Any

from django.core.management.base import CommandError

from jobs.definitions.fields import DEFAULTS
from jobs.importers.crontab import report
from jobs.importers.crontab.options import complete_options, options_from_flags, options_from_jobs
from jobs.importers.crontab.parser import DIALECTS
from jobs.importers.crontab.reader import CrontabReader
from jobs.importers.crontab.reimport import load_imported_jobs
from jobs.management.file_commands import ImportCommand
from jobs.models import JobStatus
from jobs.models.job_set import JobSet, JobSetSource
from jobs.operations import InitialStatus
from runs.access.callers import Caller
from runs.formats.humanize import format_count
from runs.models import Queue
from runs.queue.operations import set_queue

PAUSE_REASON = "Imported with --paused."  # --resume finds its jobs by this stored text.


class Command(ImportCommand):
    help = (
        "Replace a set's jobs with those of a crontab, in one transaction, and report on every line. "
        "The set remembers --timezone, --team, --queue, --user, --system and --dialect."
    )
    prune_help = "With a new --team, cancel the jobs in the old team. Removed lines are always cancelled."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument
        add("--system", action=BooleanOptionalAction, help="Each line names a user, as in /etc/cron.d.")
        add("--user", metavar="U", help="Run the lines as U. Default: you, or for root the worker's user.")
        add("--dialect", choices=DIALECTS, help="The cron that ran the file. Default: debian.")
        add("--timezone", metavar="Z", help="The time zone of the schedules. Default: this machine's.")
        add("--queue", metavar="Q", help="A queue for that machine's workers only. Default: `default`.")
        add = parser.add_mutually_exclusive_group().add_argument
        add("--paused", action="store_true", help="Create new jobs paused, while cron still runs them.")
        add("--resume", action="store_true", help="Resume the jobs that --paused paused, and no others.")

    def import_text(self, text: str, flags: dict[str, Any]) -> None:
        name, given = flags["set"], options_from_flags(flags)
        job_set = JobSet.objects.filter(name=name).first() or JobSet(name=name, source=JobSetSource.CRONTAB)
        # A crontab must not replace the jobs of a YAML file, even if their commands match.
        is_crontab_set = job_set.source == JobSetSource.CRONTAB
        imported = load_imported_jobs(name) if is_crontab_set else []
        remembered = job_set.crontab_options or options_from_jobs(imported, text, given)
        options = complete_options(remembered | given, flags["file"])
        other_teams = {job.team for job in imported if not job.cancelled} - {options.team}
        if other_teams and not flags["prune"]:
            raise CommandError(
                f"--team: This set has jobs in the team {min(other_teams)}, not {options.team}, and a job "
                "cannot change team. Add --prune to cancel them there and create new ones."
            )

        initial_status = InitialStatus(JobStatus.PAUSED, PAUSE_REASON) if flags["paused"] else InitialStatus()
        reader = CrontabReader(name, options, initial_status)
        reader.read(text, imported, self.show_progress)

        is_dedicated = Queue.objects.filter(name=options.queue, dedicated=True).exists()
        # If an operator has since opened the queue to all workers, only the flag dedicates it again.
        dedicate = options.queue != DEFAULTS["queue"] and ("queue" in given or not job_set.crontab_options)

        def on_store(caller: Caller, job_set: JobSet) -> None:
            job_set.crontab_options = asdict(options)
            reader.secrets.store(caller, options.team)
            if dedicate and not is_dedicated:
                set_queue(caller, options.queue, {"dedicated": True})

        flags["prune"] |= is_crontab_set
        reason = PAUSE_REASON if flags["resume"] else None
        plan = self.sync(reader.parsed, JobSetSource.CRONTAB, flags, resume_reason=reason, on_store=on_store)

        heading = report.option_lines(options, given, remembered, dedicated=dedicate or is_dedicated)
        warnings = list(report.file_warnings(reader.results, flags["file"], system=options.system))
        if flags["paused"] and (active := sum(item.status == JobStatus.ACTIVE for item in plan.items)):
            jobs = format_count(active, "job")
            warnings.append(f"--paused pauses only new jobs, and leaves {jobs} active. Use `job pause`.")
        self.show_report(plan, chain(heading, report.result_lines(reader.results, plan)), warnings)
