"""How a crontab is to be read: by the flags given, else as the set was last time, else by the defaults."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from jobs import schedules
from jobs.importers.crontab import parser
from jobs.importers.crontab.dialects import DEFAULT, DIALECTS, Dialect
from jobs.importers.crontab.imported_jobs import EarlierJob
from jobs.importers.crontab.machine_zone import machine_zone
from jobs.importers.stored_jobs import DEFAULTS
from runs.access.callers import DEFAULT_TEAM
from runs.executors.command.accounts import own_account
from runs.models.options import QUEUE_NAME, QUEUE_NAME_RULE
from runs.targets import USER_NAME, USER_NAME_RULE

# In these directories a crontab has its owner's name.
SPOOLS = ("/var/spool/cron/crontabs", "/var/spool/cron", "/etc/crontabs")


@dataclass(frozen=True)
class Options:
    """Each field is a flag of import_crontab. A set stores them as JSON."""

    timezone: str
    team: str
    queue: str
    system: bool
    user: str | None
    dialect: str | None

    @property
    def rules(self) -> Dialect:
        return DIALECTS[self.dialect] if self.dialect else DEFAULT


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the command line gives. Raises CommandError for a wrong one."""
    options = {name: flags[name] for name in Options.__dataclass_fields__ if flags[name] is not None}
    if "queue" in options and not QUEUE_NAME.match(options["queue"]):
        raise CommandError(f"--queue: {QUEUE_NAME_RULE}")
    if options.get("user") and not USER_NAME.match(options["user"]):
        raise CommandError(f"--user: {USER_NAME_RULE}")
    if "timezone" in options:
        try:
            options["timezone"] = schedules.zone_name(options["timezone"])
        except schedules.ScheduleError as error:
            raise CommandError(f"--timezone: {error}") from None
    return options


def shown_by(jobs: Sequence[EarlierJob], text: str, known: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that a set's jobs were imported with, for a set that has not stored them."""
    jobs = [job for job in jobs if not job.cancelled] or jobs
    if not jobs:
        return {}
    # CRON_TZ, and not the flag, gave the others their zone.
    in_own_zone = (job for job in jobs if not job.definition["target"]["env"].get("CRON_TZ"))
    found = {
        "queue": {job.definition["queue"] for job in jobs},
        "team": {job.team for job in jobs},
        "timezone": {job.definition["timezone"] for job in in_own_zone},
    }
    for name, values in found.items():
        if len(values) > 1 and name not in known:
            raise CommandError(
                f"--{name}: The set has jobs in several {name}s ({', '.join(sorted(values))}). Give one."
            )
    options: dict[str, Any] = {name: min(values) for name, values in found.items() if values}
    options["user"] = None
    commands = {str(job.definition["target"]["command"]) for job in jobs}
    if len(commands & _commands(text, system=True)) > len(commands & _commands(text, system=False)):
        options["system"] = True
    return options


def complete(options: Mapping[str, Any], file: str) -> Options:
    """Return the options with a default for each that is missing."""
    path = Path(file).absolute()
    defaults: dict[str, Any] = {
        "team": DEFAULT_TEAM,
        "queue": DEFAULTS["queue"],
        "system": path == Path("/etc/crontab") or path.parent == Path("/etc/cron.d"),
        "user": path.name if str(path.parent) in SPOOLS and file != "-" else importing_user(),
        "dialect": None,
    }
    if not (zone := options.get("timezone") or machine_zone()):
        raise CommandError("--timezone: The name of this machine's time zone cannot be found. Give it.")
    chosen: dict[str, Any] = defaults | dict(options) | {"timezone": zone}
    chosen["user"] = chosen["user"] or None
    return Options(**chosen)


def importing_user() -> str | None:
    """Return the user for whom `crontab FILE` would install it, unless that is root.

    Root often imports for someone else, so its crontabs run as the worker's user.
    """
    account = own_account()
    return account.name if account and account.uid else None


def _commands(text: str, *, system: bool) -> set[str]:
    # The release that stored no options kept backslashes as cronie does.
    items: Iterable[object] = parser.read(text, DIALECTS["cronie"], system=system)
    return {item.command for item in items if isinstance(item, parser.Entry)}
