"""`job show`."""

from collections.abc import Iterator

from jobs.api.serializers import JobSerializer
from jobs.definitions import describe_policies
from jobs.explaining import run_lookup
from jobs.management.job_subcommands.base import Subcommand
from jobs.models import Job, JobSetMember
from jobs.scheduler.timetable import schedule_of, zone_or_utc
from jobs.schedules import ScheduleError
from runs import targets
from runs.db import clock
from runs.formats.humanize import format_time, relative


class Show(Subcommand):
    help = "Show one job."
    examples = ("show sales-report", "show 42 --json")

    def handle(self) -> None:
        if self.printer.as_json:
            self.printer.json(JobSerializer(self.job).data)
        else:
            self.printer.properties([*self._status_rows(self.job), *self._definition_rows(self.job)])

    def _status_rows(self, job: Job) -> Iterator[tuple[str, object]]:
        yield from (("Id", job.pk), ("Name", job.name), ("Key", job.key), ("Team", job.team.name))
        yield "Set", JobSetMember.objects.filter(job=job).values_list("set_name", flat=True).first()
        yield "Status", job.status
        yield "Paused since", self.local_time(job.paused_at)
        yield "Paused until", self.local_time(job.paused_until)
        yield "Pause reason", job.pause_reason
        if job.next_run_at:
            yield "Next run", f"{self.local_time(job.next_run_at)} ({relative(job.next_run_at, clock.now())})"
        if run := run_lookup.newest_runs(job.pk).only("status", "scheduled_for").first():
            yield "Latest run", f"{run.pk}, for {self.local_time(run.scheduled_for)}: {run.status}"

    def _definition_rows(self, job: Job) -> Iterator[tuple[str, object]]:
        yield from (("Schedule", describe_schedule(job)), ("Cron", job.cron), ("Time zone", job.timezone))
        yield "Not before", self.local_time(job.starts_at)
        yield "Not after", self.local_time(job.ends_at)
        yield "Target", job.target and f"{job.kind}: {targets.summarize(job.target)}"
        yield from describe_policies(job)
        yield "Created", self.local_time(job.created_at)
        yield "Version", job.version


def describe_schedule(job: Job) -> str:
    if job.dependent:
        ids = job.depends_on
        more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
        return f"After job{'' if len(ids) == 1 else 's'} {', '.join(map(str, ids[:5]))}{more}"
    if job.run_at:
        return f"Once, at {format_time(job.run_at, zone_or_utc(job))}"
    try:
        return schedule_of(job).describe()
    except ScheduleError as error:
        return f"Cannot be computed. {error.message}"
