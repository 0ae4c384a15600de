"""From a crontab's lines to jobs that behave as they did under cron."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from jobs import definitions, schedules
from jobs.importers.crontab import lines, naming, remarks
from jobs.importers.crontab.lines import Comment, Entry, Setting
from jobs.importers.problems import Problem
from jobs.importers.progress import Progress, each, silent
from jobs.importers.wishes import Wish, Wishes
from jobs.operations import Start
from runs.errors import Invalid

AS_UNDER_CRON = {"max_attempts": 1, "timeout_seconds": None, "overlap": "allow", "misfire": "skip"}


@dataclass
class Account:
    """What became of one line."""

    item: Comment | Setting | Entry
    wish: Wish | None = None
    skipped: str = ""  # why
    changes: list[str] = field(default_factory=list)  # in meaning
    notes: list[str] = field(default_factory=list)


class Translation:
    """`common` has the fields that the command line gives each job: `timezone`, `team` and `queue`."""

    def __init__(self, set_name: str, common: Mapping[str, Any], start: Start) -> None:
        self.wishes = Wishes()
        self.accounts: list[Account] = []
        self._set_name, self._common, self._start = set_name, common, start
        self._zone = common["timezone"]
        self._env: dict[str, str] = {}
        self._comments: list[str] = []
        self._seen = Counter[str]()

    def read(self, text: str, *, system: bool, progress: Progress = silent) -> None:
        self.wishes.blank = not text.strip()
        for item in each(list(lines.read(text, system=system)), "Reading lines", progress):
            if isinstance(item, Problem):
                self.wishes.problems.append(item)
                continue
            self.accounts.append(account := Account(item))
            if isinstance(item, Setting):
                self._set(item, account)
            elif isinstance(item, Entry):
                self._translate(item, account)
            if isinstance(item, Comment) and item.text is not None:
                self._comments.append(item.text)
            else:
                self._comments = []

    def _set(self, setting: Setting, account: Account) -> None:
        account.changes += remarks.on_setting(setting)
        if setting.name != "LOGNAME":
            self._env[setting.name] = setting.value
        if setting.name == "TZ":
            account.notes.append(f"As in cron, only commands see it. Schedules stay in {self._zone}.")
        elif setting.name == "CRON_TZ":
            try:
                self._zone = schedules.zone_name(setting.value or self._common["timezone"])
            except schedules.ScheduleError as error:
                self.wishes.problems.append(Problem(setting.line, "CRON_TZ", error.message))
            account.notes.append(f"Later schedules are in {self._zone}, as in cronie. Debian's ignores this.")

    def _translate(self, entry: Entry, account: Account) -> None:
        if entry.cron.lower() == "@reboot":
            account.skipped = "@reboot is not a time. Leave this line in cron, or make it a systemd unit."
            return
        target = {"type": "command", "command": entry.command, "stdin": entry.stdin, "env": self._env}
        name = naming.name(self._comments, entry.command)
        own = {"name": name, "key": self._key(entry), "cron": entry.cron, "timezone": self._zone}
        try:
            with definitions.schedule_errors():
                try:
                    account.notes += schedules.build(cron=entry.cron, timezone=self._zone).warnings
                except schedules.NeverFires:  # which is a way to switch a job off
                    account.skipped = f"{entry.cron} never fires."
                    return
            definition = definitions.parse({**self._common, **AS_UNDER_CRON, **own, "target": target})
        except Invalid as error:
            self.wishes.problems += [Problem(entry.line, *flaw) for flaw in error.flat()]
            return
        account.wish = Wish(entry.line, definition, self._start)
        account.changes += remarks.on_entry(entry)
        account.notes += remarks.on_stdin(entry)
        self.wishes.jobs.append(account.wish)

    def _key(self, entry: Entry) -> str:
        """Neither the line's number nor the settings above it are part of this."""
        digest = blake2b(entry.content.encode(), digest_size=6).hexdigest()
        self._seen[digest] += 1
        return f"{self._set_name}:{digest}" + (f".{self._seen[digest]}" if self._seen[digest] > 1 else "")
