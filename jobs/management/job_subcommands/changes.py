"""`job pause`, `resume`, `cancel` and `backfill`."""

from argparse import ArgumentParser

from django.core.management.base import CommandError

from jobs import operations
from jobs.api.serializers import JobSerializer, PauseSerializer
from jobs.management.job_subcommands.base import IN_ITS_ZONE, Verb, add_job, instant
from jobs.management.lookups import shell_caller
from jobs.models import AuditEvent, Job, JobStatus
from runs.db import clock
from runs.db.paging import newest_first
from runs.formats.humanize import format_count


class _Change(Verb):
    def tell(self, job: Job, outcome: str) -> None:
        self.screen.result(JobSerializer(job).data, f"Job {job.pk} ({job.name}) {outcome}")


class Pause(_Change):
    summary = "Stop a job's schedule and hold its missed runs. Running runs, retries and manual runs go on."
    examples = ('pause sales-report --reason "Database upgrade"', "pause 42 --until 2027-02-01T06:00")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_job(parser)
        parser.add_argument("--reason", default="", help="Shown on the job, and kept in its audit trail.")
        told = f"When to resume by itself, without backfill. {IN_ITS_ZONE}"
        parser.add_argument("--until", metavar="TIME", type=instant, help=told)
        parser.add_argument("--cancel-waiting", action="store_true", help="Also cancel its waiting runs.")
        told = "If it is paused already, replace that pause's reason and end, even with none."
        parser.add_argument("--replace", action="store_true", help=told)

    def perform(self) -> None:
        terms = PauseSerializer().read(self.given("reason", "until", "cancel_waiting", "replace"))
        job = operations.pause(shell_caller(), self.job.pk, **terms)
        if job.status != JobStatus.PAUSED:
            self.tell(job, "was not paused, as nothing is left to fire.")
            return
        self.tell(job, f"is paused until {self.time(job.paused_until) or 'someone resumes it'}.")
        if job.paused_until and not terms["until"]:
            self.screen.note("It was paused already. To remove the end of that pause, add --replace.")


class Resume(_Change):
    summary = "Let a paused job go on from its next future fire time."
    examples = ("resume sales-report", "resume sales-report --backfill --dry-run")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_job(parser)
        parser.add_argument("--backfill", action="store_true", help="Also run the fire times of the pause.")
        told = "With --backfill: only count its runs, and leave the job paused."
        parser.add_argument("--dry-run", action="store_true", help=told)

    def perform(self) -> None:
        if self.options["dry_run"]:
            self._count()
            return
        was_paused = self.job.status == JobStatus.PAUSED
        job = operations.resume(shell_caller(), self.job.pk, backfill=self.options["backfill"])
        outcome = "is resumed." if was_paused else "was not paused, and is unchanged."
        if was_paused and self.options["backfill"]:
            latest = newest_first(AuditEvent.objects.all(), job.pk).values_list("changes", flat=True)[0]
            outcome += (
                f" Queued {format_count(latest.get('backfilled_runs', 0), 'run')} to backfill the pause."
            )
        self.tell(job, outcome + (f" Next run: {self.time(job.next_run_at)}." if job.next_run_at else ""))

    def _count(self) -> None:
        if not self.options["backfill"]:
            raise CommandError("--dry-run counts the runs of --backfill. Give both, or neither.")
        count = operations.count_pause_backfill(self.job, clock.now())
        runs = f"{format_count(count, 'run')} of job {self.job.pk} ({self.job.name})"
        self.screen.result({"count": count}, f"Would queue {runs}.")


class Cancel(_Change):
    summary = "End a job's schedule for good. Waiting runs are cancelled; running ones finish."
    examples = ("cancel reminder-1042", "cancel nightly --team sales")

    def perform(self) -> None:
        self.tell(operations.cancel(shell_caller(), self.job.pk), "is cancelled. Its history stays.")


class Backfill(Verb):
    summary = "Run each past fire time in a range that has no run, or a skipped or cancelled one."
    examples = ("backfill sales-report --start 2027-01-01T00:00 --end 2027-01-08T00:00 --dry-run",)

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_job(parser)
        for name, side in (("--start", "first"), ("--end", "last")):
            told = f"The range's {side} instant. {IN_ITS_ZONE}"
            parser.add_argument(name, metavar="TIME", type=instant, required=True, help=told)
        parser.add_argument("--dry-run", action="store_true", help="Only count the runs.")
        parser.add_argument("--force", action="store_true", help="Include times whose history was pruned.")

    def perform(self) -> None:
        asked = self.given("start", "end", "dry_run", "force")
        count = operations.backfill(shell_caller(), self.job.pk, **asked)
        runs = f"{format_count(count, 'run')} of job {self.job.pk} ({self.job.name})"
        self.screen.result({"count": count}, f"{'Would queue' if asked['dry_run'] else 'Queued'} {runs}.")
