"""What the verbs share: how arguments are read, and how a job is named."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar

from django.core.management.base import CommandError
from rest_framework.exceptions import ValidationError

from jobs.definitions import KEY_PATTERN
from jobs.management.job_subcommands.printer import Screen
from jobs.management.lookups import find_team
from jobs.models import Job
from jobs.scheduler.timetable import zone_or_utc
from runs.formats.humanize import format_time
from runs.formats.storable import make_storable
from runs.formats.validation import TimestampField

IN_ITS_ZONE = "With no offset it is read in the job's zone."


class Verb:
    summary: ClassVar[str]
    examples: ClassVar[tuple[str, ...]]

    def __init__(self, options: dict[str, Any], screen: Screen) -> None:
        self.options, self.screen = options, screen

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_job(parser)

    @classmethod
    def needs_database(cls, options: dict[str, Any]) -> bool:
        return True

    def perform(self) -> None:
        raise NotImplementedError

    @cached_property
    def job(self) -> Job:
        return _find(self.options["job"], self.options["team"], self.options["named_by"])

    def given(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names}

    def time(self, instant: datetime | None, job: Job | None = None) -> str:
        return format_time(instant, zone_or_utc(job or self.job)) if instant else ""


def add_job(parser: ArgumentParser, **more: Any) -> None:
    parser.add_argument("job", metavar="JOB", type=words, help="Its id or its key.", **more)
    parser.add_argument("--team", type=words, help="The job's team, where several have that key.")
    either = parser.add_mutually_exclusive_group()
    for what, told in (("id", "an id, though a key looks the same"), ("key", "a key, though it is a number")):
        either.add_argument(
            f"--{what}", dest="named_by", action="store_const", const=what, help=f"JOB is {told}."
        )


def words(given: str) -> str:
    """An empty value is mostly an unset variable, and as a filter it would match everything."""
    if not given.strip():
        raise ArgumentTypeError("Give a value that is not empty.")
    if make_storable(given) != given:
        raise ArgumentTypeError("Give valid UTF-8 text.")
    return given


def instant(given: str) -> datetime:
    try:
        return TimestampField().to_internal_value(given)
    except ValidationError:
        raise ArgumentTypeError("Give a date and a time, such as 2027-01-31T09:00.") from None


def up_to(most: int) -> Callable[[str], int]:
    def number(given: str) -> int:
        if not (is_number(given) and 1 <= int(given) <= most):
            raise ArgumentTypeError(f"Give a whole number from 1 to {most:,}.")
        return int(given)

    return number


def is_number(given: str) -> bool:
    return given.isascii() and given.isdecimal() and len(given) < 19


def _find(name: str, team: str | None, named_by: str | None) -> Job:
    jobs = Job.objects.select_related("team")
    jobs = jobs.filter(team=find_team(team)) if team else jobs
    by_id = list(jobs.filter(pk=int(name))) if named_by != "key" and is_number(name) else []
    keyed = jobs.filter(key=name, key__gt="")  # the second is the condition of the keys' index
    by_key = list(keyed.order_by("team__name")[:20]) if named_by != "id" and KEY_PATTERN.match(name) else []
    found = set(by_id + by_key)
    if len(found) == 1:
        return found.pop()
    if not found:
        where = f" in the team {team!r}" if team else ""
        raise CommandError(f"There is no job with the {named_by or 'id or key'} {name[:200]!r}{where}.")
    if by_id:
        raise CommandError(f"{name} is one job's id and another's key. Say which with --id or --key.")
    teams = ", ".join(repr(job.team.name) for job in by_key)
    raise CommandError(f"Several teams have a job with the key {name}: {teams}. Say which with --team.")
