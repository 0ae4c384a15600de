"""Where a line will not mean here quite what it meant to cron."""

import pwd
import re
import shutil
from collections.abc import Iterator, Sequence

from jobs.importers.crontab.lines import Entry, Setting
from jobs.schedules.errors import quoted

_NO_MAIL = "No mail is sent. Output is kept with each run, and a team's alerts tell of failures."
_OF_SETTINGS = {
    **dict.fromkeys(("MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"), _NO_MAIL),
    "RANDOM_DELAY": "Jobs are not delayed. To spread them, keep them in YAML with jitter_seconds.",
    "LOGNAME": "It is left out, since cron does not let a crontab set it.",
}
_OUTSIDE_CRONTAB_5 = re.compile(r"[#?]|(?<![a-z])(?:lw?|w)(?![a-z])|[a-z]{4}|(?:^|[ ,])\w+/|-(?:sun|0+)\b")
_IN_BACKGROUND = re.compile(r"(?<![&>|<\\])&\s*\)?$")
_SECRET = re.compile(r"\{\{ *secret\.")
_USUAL_USERS = {"root", "www-data", "nobody", "postgres", "mysql", "apache", "nginx", "daemon"}


def on_setting(setting: Setting) -> Iterator[str]:
    if setting.value and setting.name in _OF_SETTINGS:
        yield _OF_SETTINGS[setting.name]
    elif _SECRET.search(setting.value):
        yield "The worker puts the team's secret in place of {{secret.NAME}}. Cron passed it on as it is."


def on_entry(entry: Entry) -> Iterator[str]:
    if entry.user:
        yield f"It runs as the worker's user: the worker does not switch to {entry.user}."
    if entry.mail_on_failure:
        yield f"The -n is dropped. {_NO_MAIL}"
    if not entry.cron.startswith("@") and _OUTSIDE_CRONTAB_5.search(entry.cron.lower()):
        yield "Crons refuse this schedule, or differ on it. Check that the words say what you mean."
    if _IN_BACKGROUND.search(entry.command):
        yield "What a command leaves in the background is ended with it. Drop the &, or use setsid."


def on_stdin(entry: Entry) -> Iterator[str]:
    if entry.stdin:
        yield f"As in cron, the % ends the command, and {quoted(entry.stdin)} is its input. \\% is a plain %."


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
