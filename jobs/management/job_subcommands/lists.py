"""`job list` and `job runs`: newest first and a page at a time, as in the API."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from django.db.models import QuerySet
from rest_framework.serializers import Serializer

from jobs import definitions
from jobs.api.serializers import JobSerializer
from jobs.definitions import search as job_listing
from jobs.management.job_subcommands.base import IN_ITS_ZONE, Verb, add_job, instant, is_number, up_to, words
from jobs.management.job_subcommands.show import schedule_text
from jobs.management.lookups import find_team
from jobs.models import Job, JobStatus
from runs.api.pagination import MAX_PAGE_SIZE, NewestFirstPagination
from runs.api.serializers import RunSerializer
from runs.db.paging import IdFinder, PageRequest, read_list_page, read_page
from runs.formats.humanize import minus, span
from runs.models import Run
from runs.models.states import Status
from runs.queue import run_search as run_listing


class _Listing(Verb):
    noun: ClassVar[str]
    headings: ClassVar[tuple[str, ...]]
    serializer: ClassVar[type[Serializer[Any]]]
    rows: ClassVar[QuerySet[Any]]

    def finder(self) -> IdFinder:
        raise NotImplementedError

    def cells(self, row: Any) -> Sequence[object]:
        raise NotImplementedError

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--page-size",
            metavar="N",
            type=up_to(MAX_PAGE_SIZE),
            default=NewestFirstPagination.page_size,
            help=f"Up to {MAX_PAGE_SIZE}; by default %(default)s.",
        )
        either = parser.add_mutually_exclusive_group()
        either.add_argument("--cursor", type=_cursor, help="The page that an earlier one pointed to.")
        either.add_argument("--all", action="store_true", help="Every page, one after the other.")

    def perform(self) -> None:
        if self.options["all"]:
            self._show_all()
            return
        wanted = PageRequest(self.options["page_size"], *self.options["cursor"] or ())
        rows, has_older, has_newer = read_list_page(self.rows, wanted, self.finder())
        older = f"before-{rows[-1].pk}" if rows and has_older else None
        newer = f"after-{rows[0].pk}" if rows and has_newer else None
        if self.screen.as_json:
            results = self.serializer(rows, many=True).data
            self.screen.json({"next": older, "previous": newer, "results": results})
            return
        self._show(iter([rows] if rows else []))
        if older:
            self.screen.note(f"There are more: add --cursor {older} for the next page, or --all.")

    def _show_all(self) -> None:
        pages = self._pages(self.finder())
        if not self.screen.as_json:
            self._show(pages)
            return
        out, separator = self.screen.out, ""
        out.write('{"next": null, "previous": null, "results": [', ending="")
        for rows in pages:
            for item in self.serializer(rows, many=True).data:
                out.write(f"{separator}\n{json.dumps(item)}", ending="")
                separator = ","
        out.write("\n]}")

    def _pages(self, find: IdFinder) -> Iterator[list[Any]]:
        beyond = None
        while rows := read_page(self.rows, PageRequest(self.options["page_size"], beyond), find):
            yield rows
            beyond = rows[-1].pk

    def _show(self, pages: Iterator[list[Any]]) -> None:
        rows = None
        for rows in pages:
            self.screen.table(self.headings, map(self.cells, rows))
        if not rows:
            self.screen.note(f"No {self.noun} found.")


class List(_Listing):
    summary = "List jobs, newest first."
    examples = ("list --status paused", "list --team sales --search report", "list --all --json")
    noun, serializer = "jobs", JobSerializer
    headings = ("Id", "Key", "Name", "Team", "Status", "Schedule", "Next run")
    rows = Job.objects.prefetch_related("team", "upstream_edges")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("--status", choices=JobStatus.values, help="Only jobs in this state.")
        parser.add_argument("--team", type=words, help="Only this team's.")
        parser.add_argument("--queue", type=words, help="Only those that run in this queue.")
        parser.add_argument("--key", type=words, help="Only those with just this key.")
        parser.add_argument("--search", metavar="TEXT", type=words, help="The start of a name or a key.")
        super().add_arguments(parser)

    def finder(self) -> IdFinder:
        if self.options["team"]:
            find_team(self.options["team"])
        return job_listing.finder(None, self.given("status", "team", "queue", "key", "search"))

    def cells(self, row: Job) -> Sequence[object]:
        next_run = self.time(row.next_run_at, row)
        return row.pk, row.key, row.name, row.team.name, row.status, schedule_text(row), next_run


class Runs(_Listing):
    summary = "List a job's runs, newest first."
    examples = ("runs sales-report", "runs sales-report --status failed --since 2027-01-01T00:00")
    noun, serializer = "runs", RunSerializer
    headings = ("Run", "Scheduled for", "Trigger", "Status", "Late by", "Took", "Reason")
    rows = Run.objects.defer("target_json", "result_json", "stretch_schedule").prefetch_related("team")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_job(parser)
        parser.add_argument("--status", choices=Status.values, help="Only runs in this state.")
        parser.add_argument("--queue", type=words, help="Only those in this queue.")
        for name, side in (("--since", "later"), ("--until", "earlier")):
            told = f"Only those scheduled for this time or {side}. {IN_ITS_ZONE}"
            parser.add_argument(name, metavar="TIME", type=instant, help=told)
        super().add_arguments(parser)

    def finder(self) -> IdFinder:
        times = {
            name: time and definitions.resolve_time(time, self.job.timezone, name)
            for name, time in self.given("since", "until").items()
        }
        return run_listing.finder(None, {"job": self.job.pk, **self.given("status", "queue"), **times})

    def cells(self, row: Run) -> Sequence[object]:
        late, took = minus(row.started_at, row.due_at), minus(row.finished_at, row.started_at)
        reason = row.reason + (f", {row.stretch_count:,} times" if (row.stretch_count or 0) > 1 else "")
        return row.pk, self.time(row.scheduled_for), row.trigger, row.status, span(late), span(took), reason


def _cursor(given: str) -> tuple[int, bool]:
    side, _, number = given.partition("-")
    if side not in ("before", "after") or not is_number(number):
        raise ArgumentTypeError("This is not a cursor. Give a page's next or previous as it is.")
    return int(number), side == "after"
