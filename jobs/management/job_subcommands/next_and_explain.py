"""`job next` and `job explain`: when a job will fire, and what became of a time."""

from argparse import ArgumentParser
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from django.core.management.base import CommandError

from jobs import definitions, explaining, schedules
from jobs.api.explain import ExplanationSerializer
from jobs.api.preview import MAX_PREVIEW_TIMES
from jobs.management.job_subcommands.base import IN_ITS_ZONE, Verb, add_job, instant, up_to, words
from jobs.management.job_subcommands.show import schedule_text
from jobs.management.lookups import shell_caller
from jobs.models import Job, JobStatus
from jobs.scheduler.timetable import jitter_of, schedule_of
from runs.db import clock
from runs.formats import timestamps
from runs.formats.humanize import relative, span


class Next(Verb):
    summary = "Show the coming fire times of a job, or of a cron expression."
    examples = ("next sales-report --count 10", 'next --cron "30 2 * * *" --timezone America/New_York')

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_job(parser, nargs="?")
        parser.add_argument("--cron", metavar="EXPR", type=words, help="In place of JOB. Needs no database.")
        parser.add_argument("--timezone", metavar="ZONE", type=words, help="For --cron; by default UTC.")
        told = f"Only later times; by default, than now. {IN_ITS_ZONE}"
        parser.add_argument("--after", metavar="TIME", type=instant, help=told)
        told = f"Up to {MAX_PREVIEW_TIMES}; by default %(default)s."
        parser.add_argument("--count", metavar="N", type=up_to(MAX_PREVIEW_TIMES), default=5, help=told)

    @classmethod
    def needs_database(cls, options: dict[str, Any]) -> bool:
        return bool(options["job"])

    def perform(self) -> None:
        with definitions.schedule_errors():
            job, now = self._subject()
            after = definitions.resolve_time(self.options["after"] or now, job.timezone, "after")
            times, warnings = self._times(job, after)
        if self.screen.as_json:
            shown = [timestamps.rfc3339(time) for time in times]
            self.screen.json({"times": shown, "description": schedule_text(job), "warnings": warnings})
            return
        self.screen.note(schedule_text(job) + (f", in {job.timezone}" if job.cron else ""))
        if times:
            rows = [(self.time(time, job), timestamps.rfc3339(time), relative(time, now)) for time in times]
            self.screen.table(("Fire time", "UTC", "When"), rows)
        for warning in warnings:
            self.screen.note(warning)

    def _subject(self) -> tuple[Job, datetime]:
        cron, zone = self.options["cron"], self.options["timezone"]
        if self.options["job"] and not (cron or zone):
            return self.job, clock.now()
        if not cron or any(self.given("job", "team", "named_by").values()):
            raise CommandError("Give either a job, or --cron with an optional --timezone.")
        return Job(cron=cron, timezone=schedules.zone_name(zone or "UTC")), datetime.now(UTC)

    def _times(self, job: Job, after: datetime) -> tuple[list[datetime], list[str]]:
        """Those at which it will really fire, as it stands."""
        if job.status == JobStatus.CANCELLED:
            return [], ["The job is cancelled, and will not fire again."]
        if job.dependent:
            return [], ["It has no times of its own: it fires when each upstream job has succeeded."]
        if job.status == JobStatus.PAUSED and not job.paused_until:
            return [], ["The job is paused, and will not fire until it is resumed."]
        schedule, offset, warnings = schedule_of(job), jitter_of(job), []
        start = after + timedelta.resolution
        if job.paused_until:
            warnings.append(f"The job is paused until {self.time(job.paused_until)}.")
            start = start if job.run_at else max(start, job.paused_until - offset)
        if offset:
            warnings.append(f"Jitter makes each run due {span(offset)} after its fire time.")
        times = list(islice(schedule.between(start, schedules.LATEST), self.options["count"]))
        if not times:
            warnings.append(f"It has no fire time after {timestamps.rfc3339(after)}.")
        return times, [*schedule.warnings, *schedules.clock_change_notes(schedule, times), *warnings]


class Explain(Verb):
    summary = "Say whether a job ran at a time, and if not, why."
    examples = ("explain sales-report --at 2027-01-31T06:00", "explain 42 --at 2027-01-31T11:00:00Z --json")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_job(parser)
        told = f"Past or future. {IN_ITS_ZONE}"
        parser.add_argument("--at", metavar="TIME", type=instant, required=True, help=told)

    def perform(self) -> None:
        job = self.job
        answer = explaining.explain(shell_caller(), job, self.options["at"])
        if self.screen.as_json:
            self.screen.json(ExplanationSerializer(answer).data)
            return
        asked = f"{self.options['at']:%Y-%m-%d %H:%M:%S}" if answer.in_gap else self.time(answer.at)
        self.screen.say(f"{asked}: {answer.verdict.replace('_', ' ')}")
        for sentence in answer.sentences:
            self.screen.say(f"  {sentence}")
