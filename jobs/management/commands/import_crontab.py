from argparse import ArgumentParser, BooleanOptionalAction
from dataclasses import asdict
from itertools import chain
from typing import Any

from django.core.management.base import CommandError

from jobs.importers.crontab import options as crontab_options
from jobs.importers.crontab import report
from jobs.importers.crontab.dialects import DIALECTS
from jobs.importers.crontab.imported_jobs import EarlierJob, earlier_jobs
from jobs.importers.crontab.job_keys import assign_keys
from jobs.importers.crontab.reader import Translation
from jobs.importers.stored_jobs import DEFAULTS
from jobs.importers.sync import apply
from jobs.importers.sync.plan import Plan
from jobs.management.file_commands import SetCommand
from jobs.management.lookups import shell_caller
from jobs.models import JobStatus
from jobs.models.job_set import JobSet, JobSetSource
from jobs.operations import InitialStatus
from runs.access.callers import Caller
from runs.models import Queue
from runs.queue.operations import set_queue

PAUSE_REASON = "Imported with --paused."  # --resume knows its pauses by this


class Command(SetCommand):
    help = (
        "Replace a set's jobs with those of a crontab, all or nothing, and report on every line. "
        "The set remembers --timezone, --team, --queue, --user, --system and --dialect."
    )
    prune_help = "Let --team cancel the set's jobs in their old team. Removed lines are always cancelled."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument
        add("--system", action=BooleanOptionalAction, help="Each line has a user, as in /etc/cron.d.")
        add(
            "--user",
            metavar="U",
            help="The owner of a user's crontab. Default: you; for root, the worker's user.",
        )
        add("--dialect", choices=DIALECTS, help="Whose rules apply. Default: debian.")
        add("--timezone", metavar="Z", help="The zone of the crontab's machine. Default: this machine's.")
        add(
            "--queue", metavar="Q", help="A queue that only this machine's workers serve. Default: `default`."
        )
        add = parser.add_mutually_exclusive_group().add_argument
        add("--paused", action="store_true", help="Make new jobs paused, while cron still runs them.")
        add("--resume", action="store_true", help="Resume the jobs that --paused has paused, and no others.")

    def apply(self, text: str, flags: dict[str, Any]) -> None:
        name, given = flags["set"], crontab_options.given(flags)
        job_set = JobSet.objects.filter(name=name).first() or JobSet(name=name, source=JobSetSource.CRONTAB)
        # The jobs of a YAML file are not this crontab's to replace, whatever their commands.
        own = job_set.source == JobSetSource.CRONTAB
        earlier = earlier_jobs(name) if own else []
        remembered = job_set.crontab_options or crontab_options.shown_by(earlier, text, given)
        options = crontab_options.complete(remembered | given, flags["file"])
        if not flags["prune"]:
            _refuse_another_team(earlier, options.team)

        start = InitialStatus(JobStatus.PAUSED, PAUSE_REASON) if flags["paused"] else InitialStatus()
        crontab = Translation(name, options, start)
        crontab.read(text, self.progress)
        assign_keys(name, crontab.entries(), earlier)

        dedicated = Queue.objects.filter(name=options.queue, dedicated=True).exists()
        # An operator who has opened the queue to all workers since is overruled only by the flag.
        dedicate = options.queue != DEFAULTS["queue"] and ("queue" in given or not job_set.crontab_options)

        def store(caller: Caller, job_set: JobSet, plan: Plan) -> None:
            job_set.crontab_options = asdict(options)
            if crontab.secrets:
                crontab.secrets.store(caller, options.team)
            if dedicate and not dedicated:
                set_queue(caller, options.queue, {"dedicated": True})

        request = self.request(
            JobSetSource.CRONTAB,
            flags | {"prune": own or flags["prune"]},
            resume=PAUSE_REASON if flags["resume"] else None,
            on_store=store,
        )
        plan = apply.apply(crontab.wishes, request, shell_caller, self.progress)
        heading = report.heading(options, given, remembered, dedicated=dedicate or dedicated)
        self.report(chain(heading, report.of_lines(crontab.accounts, plan)), plan, request)
        self.warn(report.on_flags(plan, paused=flags["paused"]))
        self.warn(report.warnings(crontab.accounts, flags["file"], system=options.system))


def _refuse_another_team(earlier: list[EarlierJob], team: str) -> None:
    if other := next((job.team for job in earlier if not job.cancelled and job.team != team), None):
        raise CommandError(
            f"--team: This set has jobs in the team {other}, not {team}, and jobs cannot move. "
            "Add --prune to cancel them there and make new ones."
        )
