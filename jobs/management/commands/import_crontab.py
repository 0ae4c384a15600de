from argparse import ArgumentParser
from itertools import chain
from typing import Any

from django.core.management.base import CommandError

from jobs import schedules
from jobs.importers.command import SetCommand
from jobs.importers.crontab import report
from jobs.importers.crontab.translation import Translation
from jobs.importers.sets import applying, memberships
from jobs.management.shell import shell_caller
from jobs.models import JobStatus
from jobs.models.membership import Source
from jobs.operations import Start
from runs.operations import QUEUE_NAME, QUEUE_NAME_RULE

PAUSE_REASON = "Imported with --paused."  # --resume knows its pauses by this


class Command(SetCommand):
    help = "Make a job of each line of a crontab, all or nothing, and report on every line."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument
        add("--system", action="store_true", help="Each line has a user, as in /etc/crontab and /etc/cron.d.")
        add("--timezone", metavar="Z", help="The zone of the crontab's machine. Default: UTC.")
        add("--queue", metavar="Q", help="For this machine's worker. Default: the set's, else `default`.")
        add = parser.add_mutually_exclusive_group().add_argument
        add("--paused", action="store_true", help="Make new jobs paused, while cron still runs them.")
        add("--resume", action="store_true", help="Resume the jobs that --paused has paused, and no others.")

    def apply(self, text: str, options: dict[str, Any]) -> None:
        common = _common(options)
        start = Start(JobStatus.PAUSED, PAUSE_REASON) if options["paused"] else Start()
        crontab = Translation(options["set"], common, start)
        crontab.read(text, system=options["system"], progress=self.progress)
        request = self.request(Source.CRONTAB, options, resume=PAUSE_REASON if options["resume"] else None)
        plan = applying.apply(crontab.wishes, request, shell_caller, self.progress)
        default = "" if options["timezone"] else ", the default: give the machine's with --timezone"
        kept = "" if common["queue"] in (options["queue"], "default") else ", as before"
        heading = [f"Time zone: {common['timezone']}{default}. Queue: {common['queue']}{kept}."]
        lines = chain(heading, report.of_lines(crontab.accounts, plan), report.of_paths(crontab.accounts))
        self.report(lines, plan, request)
        self.warn(report.on_flags(plan, paused=options["paused"], zone_given=bool(options["timezone"])))
        self.warn(report.on_queue(common["queue"], plan.now))
        self.warn(report.warnings(crontab.accounts, options["file"], system=options["system"]))


def _common(options: dict[str, Any]) -> dict[str, Any]:
    queue = _last_queue(options["set"]) if options["queue"] is None else options["queue"]
    if not QUEUE_NAME.match(queue):
        raise CommandError(f"--queue: {QUEUE_NAME_RULE}")
    try:
        zone = schedules.zone_name("UTC" if options["timezone"] is None else options["timezone"])
    except schedules.ScheduleError as error:
        raise CommandError(f"--timezone: {error}") from None
    return {"timezone": zone, "team": options["team"], "queue": queue}


def _last_queue(set_name: str) -> str:
    """A forgotten --queue must not send one machine's commands to the others."""
    queues = memberships.last_queues(set_name) or ["default"]
    if len(queues) > 1:
        raise CommandError(f"--queue: The set has jobs in several queues ({', '.join(queues)}). Give one.")
    return queues[0]
