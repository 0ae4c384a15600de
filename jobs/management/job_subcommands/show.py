"""`job show`"""

from collections.abc import Iterator

from jobs.api.serializers import JobSerializer
from jobs.explaining import run_lookup
from jobs.management.job_subcommands.base import Verb
from jobs.models import Job, JobSetMember
from jobs.scheduler.timetable import schedule_of, zone_or_utc
from jobs.schedules import ScheduleError
from runs import targets
from runs.db import clock
from runs.formats.humanize import format_time, relative, span


class Show(Verb):
    summary = "Show one job."
    examples = ("show sales-report", "show 42 --json")

    def perform(self) -> None:
        if self.screen.as_json:
            self.screen.json(JobSerializer(self.job).data)
        else:
            self.screen.facts([*self._standing(self.job), *self._definition(self.job)])

    def _standing(self, job: Job) -> Iterator[tuple[str, object]]:
        yield from (("Id", job.pk), ("Name", job.name), ("Key", job.key), ("Team", job.team.name))
        yield "Set", JobSetMember.objects.filter(job=job).values_list("set_name", flat=True).first()
        yield "Status", job.status
        yield "Paused since", self.time(job.paused_at)
        yield "Paused until", self.time(job.paused_until)
        yield "Pause reason", job.pause_reason
        if job.next_run_at:
            yield "Next run", f"{self.time(job.next_run_at)} ({relative(job.next_run_at, clock.now())})"
        for pk, status, time in run_lookup.newest_runs(job.pk).values_list("id", "status", "scheduled_for")[
            :1
        ]:
            yield "Latest run", f"{pk}, for {self.time(time)}: {status}"

    def _definition(self, job: Job) -> Iterator[tuple[str, object]]:
        yield from (("Schedule", schedule_text(job)), ("Cron", job.cron), ("Time zone", job.timezone))
        yield "Not before", self.time(job.starts_at)
        yield "Not after", self.time(job.ends_at)
        yield "Jitter", span(job.jitter_seconds or None)
        yield "Target", job.target and f"{job.kind}: {targets.summarize(job.target)}"
        yield "Queue", f"{job.queue}, at priority {job.priority}"
        yield "Timeout", span(job.timeout_seconds) or "none"
        yield "Time to stop", span(job.stop_grace_seconds)
        backoff = f", {span(job.backoff_seconds)} apart at first and {span(job.backoff_max_seconds)} at most"
        yield "Attempts", f"{job.max_attempts}{backoff if job.max_attempts > 1 else ''}"
        yield "Misfire", f"{job.misfire}, after a grace of {span(job.misfire_grace_seconds)}"
        yield "Overlap", job.overlap
        yield "Created", self.time(job.created_at)
        yield "Version", job.version


def schedule_text(job: Job) -> str:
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
