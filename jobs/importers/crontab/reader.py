"""From a crontab's lines to jobs that behave as they did under cron."""

from dataclasses import dataclass, field
from typing import Any

from jobs import definitions, schedules
from jobs.importers.crontab import job_names, parser, remarks, time_fields
from jobs.importers.crontab.options import Options
from jobs.importers.crontab.parser import Comment, Entry, Setting
from jobs.importers.crontab.secrets import SetSecrets, holds_credential, why_unstorable
from jobs.importers.errors import InvalidFile, Problem
from jobs.importers.progress import ProgressCallback, each, silent
from jobs.importers.specs import JobSpec, ParsedFile
from jobs.operations import InitialStatus
from runs.errors import Invalid

AS_UNDER_CRON = {"max_attempts": 1, "timeout_seconds": None, "misfire": "skip"}
LONGEST_DELAY_MINUTES = 24 * 60  # cronie's own limit


@dataclass
class Account:
    """What became of one line."""

    item: Comment | Setting | Entry
    wish: JobSpec | None = None
    skipped: str = ""  # why
    changes: list[str] = field(default_factory=list)  # in meaning
    notes: list[str] = field(default_factory=list)


class Translation:
    """One crontab's jobs and secrets. The jobs have no keys until `keys.assign_keys` gives them some."""

    def __init__(self, set_name: str, options: Options, start: InitialStatus) -> None:
        self.wishes = ParsedFile()
        self.accounts: list[Account] = []
        self.secrets = SetSecrets(set_name)
        self._set_name, self._options, self._start = set_name, options, start
        self._dialect = options.rules
        self._zone = options.timezone
        self._jitter_seconds = 0
        self._env: dict[str, str] = {}
        self._comments: list[str] = []

    def read(self, text: str, progress: ProgressCallback = silent) -> None:
        self.wishes.blank = not text.strip()
        items = list(parser.read(text, self._dialect, system=self._options.system))
        for item in each(items, "Reading lines", progress):
            if isinstance(item, Problem):
                self.wishes.problems.append(item)
                continue
            self.accounts.append(account := Account(item))
            try:
                if isinstance(item, Setting):
                    self._set(item, account)
                elif isinstance(item, Entry):
                    self._translate(item, account)
            except InvalidFile as wrong:
                self.wishes.problems += wrong.problems
            if isinstance(item, Comment) and item.text is not None:
                self._comments.append(item.text)
            else:
                self._comments = []

    def entries(self) -> list[tuple[Entry, JobSpec]]:
        """Return each line that makes a job, with that job."""
        return [(a.item, a.wish) for a in self.accounts if a.wish and isinstance(a.item, Entry)]

    def _set(self, setting: Setting, account: Account) -> None:
        account.changes += remarks.on_setting(setting)
        if why := remarks.why_ignored(setting, self._dialect):
            account.skipped = why
            return
        self._env[setting.name] = self._hide(setting, account) if holds_credential(setting) else setting.value
        if setting.name == "TZ":
            account.notes.append(f"As in cron, only commands see it. Schedules stay in {self._zone}.")
        elif setting.name == "CRON_TZ" and self._dialect.cron_tz:
            self._set_zone(setting, account)
        elif setting.name == "RANDOM_DELAY" and self._dialect.random_times:
            self._set_delay(setting, account)
        elif setting.name in ("CRON_TZ", "RANDOM_DELAY"):
            account.notes.append("As in Debian's cron, it moves no job. With --dialect cronie it would.")

    def _hide(self, setting: Setting, account: Account) -> str:
        """Return the placeholder of a new secret that has the setting's value."""
        if problem := why_unstorable(setting.value):
            raise InvalidFile.at(setting.line, f"A credential is stored as a secret. {problem}", setting.name)
        name = self.secrets.add(setting)
        account.notes.append(f"It looks like a credential, so it is stored as the secret {name}.")
        return f"{{{{secret.{name}}}}}"

    def _set_zone(self, setting: Setting, account: Account) -> None:
        try:
            self._zone = schedules.zone_name(setting.value or self._options.timezone)
        except schedules.ScheduleError as error:
            raise InvalidFile.at(setting.line, error.message, setting.name) from None
        account.notes.append(f"Later schedules are in {self._zone}, as in cronie.")
        if not self._options.dialect:
            account.changes.append(
                "Debian's cron ignores CRON_TZ. If it ran this file, add --dialect debian."
            )

    def _set_delay(self, setting: Setting, account: Account) -> None:
        minutes = setting.value or "0"
        if not (minutes.isdecimal() and len(minutes) < 9 and int(minutes) <= LONGEST_DELAY_MINUTES):
            raise InvalidFile.at(
                setting.line, f"Give minutes, from 0 to {LONGEST_DELAY_MINUTES}.", setting.name
            )
        self._jitter_seconds = 60 * int(minutes)
        account.notes.append(f"Later jobs have a jitter_seconds of {self._jitter_seconds}.")

    def _translate(self, entry: Entry, account: Account) -> None:
        if entry.cron.lower() == "@reboot":
            account.skipped = "@reboot is not a time. Leave this line in cron, or make it a systemd unit."
            return
        try:
            with definitions.schedule_errors():
                cron = time_fields.equivalent(entry.cron, self._dialect, f"{self._set_name} {entry.command}")
                try:
                    account.notes += schedules.build(cron=cron, timezone=self._zone).warnings
                except schedules.NeverFires:  # which is a way to switch a job off
                    account.skipped = f"{entry.cron} never fires."
                    return
            definition = definitions.parse(self._fields(entry, cron))
        except Invalid as error:
            raise InvalidFile(*(Problem(entry.line, *flaw) for flaw in error.flat())) from None
        account.wish = JobSpec(entry.line, definition, self._start)
        account.changes += remarks.on_entry(entry, self._dialect)
        account.notes += remarks.on_reading(entry, cron, self._dialect)
        self.wishes.jobs.append(account.wish)

    def _fields(self, entry: Entry, cron: str) -> dict[str, Any]:
        return {
            **AS_UNDER_CRON,
            "name": job_names.choose_name(self._comments, entry.command),
            "team": self._options.team,
            "queue": self._options.queue,
            "cron": cron,
            "timezone": self._zone,
            "jitter_seconds": self._jitter_seconds,
            # BusyBox does not start a line that is still running.
            "overlap": "skip" if self._dialect.busybox else "allow",
            "target": {
                "type": "command",
                "command": entry.command,
                "stdin": entry.stdin,
                "env": self._env,
                "user": entry.user or self._options.user,
                "cron_env": self._dialect.name,
            },
        }
