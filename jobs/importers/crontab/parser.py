"""The grammar of a crontab. Pure: it judges neither schedules nor zones."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jobs.importers.crontab import shell_syntax
from jobs.importers.crontab.dialects import Dialect
from jobs.importers.errors import InvalidFile, Problem
from jobs.importers.file_text import UNDECODED, why_undecoded
from jobs.schedules.errors import quoted

BLANKS = " \t"

_GAP = re.compile(r"[ \t]+")
_SETTING = re.compile(r"([^\s=@*'\"0-9-][^\s=]*)[ \t]*=[ \t]*(.*)", re.DOTALL)
_USER = re.compile(r"\w[\w.@\\-]*\$?")
_DAY = "(?:sun|mon|tue|wed|thu|fri|sat)"
_SIXTH_FIELD = re.compile(rf"\*.*|[0-9?][0-9*?,/#-]*|{_DAY}(?:[,-]{_DAY})+", re.IGNORECASE)
_BEFORE_PERCENT = re.compile(r"(?:[^\\%]|\\.?)*+", re.DOTALL)


class Comment(NamedTuple):
    line: int
    text: str | None  # None for a blank line


class Setting(NamedTuple):
    line: int
    name: str
    value: str


class Entry(NamedTuple):
    line: int
    content: str  # the same however the line is spaced
    cron: str
    user: str | None
    command: str
    stdin: str | None
    mail_on_failure: bool


def read(text: str, dialect: Dialect, *, system: bool) -> Iterator[Comment | Setting | Entry | Problem]:
    """Yield one item for each line."""
    for number, line in _numbered(text, dialect):
        try:
            yield _line(number, line.lstrip(BLANKS), dialect, system)
        except InvalidFile as wrong:
            yield from wrong.problems


def _numbered(text: str, dialect: Dialect) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. In BusyBox, a backslash at the end joins it to the next."""
    lines = text.removesuffix("\n").split("\n") if text else []
    continued: list[str] = []
    for number, line in enumerate(lines, 1):
        if dialect.busybox and line.endswith("\\") and number < len(lines):
            continued.append(line[:-1])
        else:
            yield number - len(continued), "".join([*continued, line])
            continued = []


def _line(number: int, line: str, dialect: Dialect, system: bool) -> Comment | Setting | Entry:
    if not line.strip():
        return Comment(number, None)
    if line.startswith("#"):
        if UNDECODED.search(line):
            line = line.encode(errors="surrogateescape").decode("cp1252", errors="replace")
        return Comment(number, line.strip("#" + BLANKS))
    if why := why_undecoded(line):
        raise InvalidFile.at(number, why)
    if setting := _SETTING.fullmatch(line):
        return Setting(number, setting[1], _value(number, setting[1], setting[2].rstrip(BLANKS), dialect))
    if line.startswith(("export ", "export\t")):
        raise InvalidFile.at(number, "Cron does not know `export`. Write NAME=value alone.")
    if line[0] not in "0123456789*@-~":
        start = quoted(_GAP.split(line)[0])
        hint = "" if dialect.busybox else " Lines cannot be continued."
        raise InvalidFile.at(number, f"No job, setting or comment begins with {start}.{hint}")
    return _entry(number, line.removeprefix("-").lstrip(BLANKS), dialect, system)


def _value(number: int, name: str, value: str, dialect: Dialect) -> str:
    if dialect.busybox:
        return _first_word(value.partition("#")[0])[0]
    if not value.startswith(("'", '"')):
        return value
    if len(value) < 2 or value[-1] != value[0]:
        raise InvalidFile.at(number, "The value begins with a quote, so it must end with the same one.", name)
    return value[1:-1].rstrip(BLANKS) if dialect.trims_quoted_values else value[1:-1]


def _entry(number: int, line: str, dialect: Dialect, system: bool) -> Entry:
    count = 1 if line.startswith("@") else 5
    *fields, rest = _GAP.split(line, maxsplit=count)
    if odd := next((char for char in "".join(fields) if not char.isprintable()), None):
        raise InvalidFile.at(
            number, f"The schedule has the unseen character U+{ord(odd):04X}. Type it again."
        )
    if len(fields) < count or not rest:
        needs = "a user and a command" if system else "a command"
        raise InvalidFile.at(
            number, f"A job needs five time fields or an alias such as @daily, then {needs}."
        )
    word, after = _first_word(rest)
    if count == 5 and _SIXTH_FIELD.fullmatch(word) and not (system and word.isdecimal() and len(word) > 2):
        raise InvalidFile.at(number, f"{quoted(word)} looks like a sixth time field. Cron has five.", "cron")
    user = None
    if system:
        if not _USER.fullmatch(word):
            raise InvalidFile.at(number, f"{quoted(word)} is no user's name. Is --system right?", "user")
        user, rest = word, after
        word, after = _first_word(rest)
    mail_on_failure = word == "-n" and not dialect.busybox
    if not dialect.busybox:
        command, stdin = _cut_at_percent(number, after if mail_on_failure else rest, dialect)
    else:
        command, stdin = rest if line.startswith("@") else _cut_at_hash(number, rest), None
    if not (trimmed := command.rstrip(BLANKS)).endswith("\\"):  # there the blank is part of a word
        command = trimmed
    if not command:
        whose = f" after the user {quoted(user)}" if user else ""
        raise InvalidFile.at(number, f"There is no command{whose}.", "command")
    content = _GAP.sub(" ", line.rstrip(BLANKS))
    return Entry(number, content, " ".join(fields), user, command, stdin, mail_on_failure)


def _first_word(text: str) -> tuple[str, str]:
    word, *rest = _GAP.split(text, maxsplit=1)
    return word, "".join(rest)


def _cut_at_percent(number: int, text: str, dialect: Dialect) -> tuple[str, str | None]:
    """Return the command, which the first bare % ends, and its input, where each further % is a newline."""
    end = found.end() if (found := _BEFORE_PERCENT.match(text)) else 0
    escapes = {"\\%": "%"} | ({"\\\\": "\\"} if dialect.collapses_backslashes else {})
    command = re.sub(r"\\.", lambda pair: escapes.get(pair[0], pair[0]), text[:end])
    if end < len(text) and (opened := shell_syntax.left_open(command)):
        message = (
            f"Cron ends a command at the first %, which leaves {opened} open here, so this line cannot run. "
            "Write \\% for a plain %, or add --dialect busybox if that is your cron."
        )
        raise InvalidFile.at(number, message, "command")
    stdin = re.sub(r"\\?%", lambda percent: "\n" if percent[0] == "%" else "%", text[end + 1 :])
    return command, stdin.removesuffix("\n") + "\n" if stdin else None


def _cut_at_hash(number: int, text: str) -> str:
    """Return the command without its comment, which in BusyBox begins at any #."""
    command, cut, _ = text.partition("#")
    if cut and (opened := shell_syntax.left_open(command)):
        message = f"BusyBox ends a command at the first #, which leaves {opened} open here. Use a script."
        raise InvalidFile.at(number, message, "command")
    return command
