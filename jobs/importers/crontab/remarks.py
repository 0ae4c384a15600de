"""Where a line will not mean here quite what it meant to cron."""

import pwd
import re
import shutil
from collections.abc import Iterator, Sequence

from jobs.importers.crontab.dialects import Dialect
from jobs.importers.crontab.parser import Entry, Setting
from jobs.schedules.errors import quoted
from runs.targets.redaction import redact_text

_NO_MAIL = "No mail is sent. Output is kept with each run, and a team's alerts tell of failures."
_MAIL_SETTINGS = {"MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"}
_OUTSIDE_CRONTAB_5 = re.compile(r"[#?]|(?<![a-z])(?:lw?|w)(?![a-z])|[a-z]{4}|(?:^|[ ,])\w+/|-(?:sun|0+)\b")
_SECRET = re.compile(r"\{\{ *secret\.")
_USUAL_USERS = {"root", "www-data", "nobody", "postgres", "mysql", "apache", "nginx", "daemon"}


def why_ignored(setting: Setting, dialect: Dialect) -> str | None:
    """Return why this cron does not pass the setting on to commands, or None if it does."""
    if dialect.busybox and setting.name not in ("SHELL", "PATH"):
        return "BusyBox passes on only SHELL and PATH. Set other variables in the command."
    if setting.name in dialect.fixed_variables:
        return f"Cron does not let a crontab set {setting.name}."
    return None


def on_setting(setting: Setting) -> Iterator[str]:
    if setting.value and setting.name in _MAIL_SETTINGS:
        yield _NO_MAIL
    elif _SECRET.search(setting.value):
        yield "The worker puts the team's secret in place of {{secret.NAME}}. Cron passed it on as it is."


def on_entry(entry: Entry, dialect: Dialect) -> Iterator[str]:
    if entry.mail_on_failure:
        yield f"The -n is dropped. {_NO_MAIL}"
    if not (dialect.busybox or entry.cron.startswith("@")) and _OUTSIDE_CRONTAB_5.search(entry.cron.lower()):
        yield "Crons refuse this schedule, or differ on it. Check that the words say what you mean."


def on_reading(entry: Entry, cron: str, dialect: Dialect) -> Iterator[str]:
    """Yield a note for each rule of this cron that may surprise the line's author."""
    if entry.stdin:
        stdin = quoted(redact_text(entry.stdin))
        yield f"As in cron, the % ends the command, and {stdin} is its input. \\% is a plain %."
    if cron != entry.cron and dialect.busybox:
        yield f"The schedule is stored as {cron}, which is how BusyBox reads it."
    elif cron != entry.cron:
        yield f"The schedule is stored as {cron}: the random choice is made once."


def user_column(entries: Sequence[Entry]) -> tuple[int, str] | None:
    """A line and a user's name on it, if a crontab that was read as a user's seems to be the system's."""
    words = ((entry.line, [*entry.command.split(maxsplit=2), "", ""]) for entry in entries if not entry.user)
    starts = [(line, first, second) for line, (first, second, *_) in words]
    for line, word, following in starts:
        if word in _USUAL_USERS and following:
            return line, word
    if starts and all(_may_be_user(word, following) for _, word, following in starts):
        return starts[0][:2]
    return None


def _may_be_user(word: str, following: str) -> bool:
    if not following or following[0] in "-<>|&;" or not re.fullmatch(r"\w[\w-]*", word) or shutil.which(word):
        return False
    try:
        pwd.getpwnam(word)
    except KeyError:  # The crontab may be another machine's.
        return following in ("cd", "test", "[") or "/bin/" in following
    return True
