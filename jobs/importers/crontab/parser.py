"""Parse the lines of a crontab. Schedules and time zones are validated later, in `reader`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jobs.importers.crontab.dialects import Dialect
from jobs.importers.crontab.shell_syntax import unclosed_token
from jobs.importers.errors import InvalidFile, Problem
from jobs.importers.file_text import reject_invalid_bytes
from jobs.schedules.errors import quoted

_BLANKS = " \t"
_GAP = re.compile(r"[ \t]+")
_SETTING = re.compile(r"([^\s=@*'\"0-9-][^\s=]*)[ \t]*=[ \t]*(.*)", re.DOTALL)
_USER = re.compile(r"\w[\w.@\\-]*\$?")
_DAY = "(?:sun|mon|tue|wed|thu|fri|sat)"
_SIXTH_FIELD = re.compile(rf"\*.*|[0-9?][0-9*?,/#-]*|{_DAY}(?:[,-]{_DAY})+", re.IGNORECASE)
_BEFORE_PERCENT = re.compile(r"(?:[^\\%]|\\.?)*+", re.DOTALL)


class CommentLine(NamedTuple):
    number: int
    text: str | None  # None for a blank line.


class SettingLine(NamedTuple):
    number: int
    name: str
    value: str


class JobLine(NamedTuple):
    number: int
    normalized_text: str  # The whole line, with one space for each run of blanks.
    cron: str
    user: str | None
    command: str
    stdin: str | None
    mail_on_failure: bool  # The command began with cronie's -n.


CrontabLine = CommentLine | SettingLine | JobLine


def parse(text: str, dialect: Dialect, *, system: bool) -> Iterator[CrontabLine | Problem]:
    """Yield one item for each line. In a system crontab, each job line names its user."""
    for number, line in _numbered_lines(text, dialect):
        try:
            yield _parse_line(number, line.lstrip(_BLANKS), dialect, system)
        except InvalidFile as error:
            yield from error.problems


def _numbered_lines(text: str, dialect: Dialect) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. In BusyBox, a backslash at the end joins a line to the next."""
    lines = text.removesuffix("\n").split("\n") if text else []
    continued: list[str] = []
    for number, line in enumerate(lines, 1):
        if dialect.busybox and line.endswith("\\") and number < len(lines):
            continued.append(line[:-1])
        else:
            yield number - len(continued), "".join([*continued, line])
            continued = []


def _parse_line(number: int, line: str, dialect: Dialect, system: bool) -> CrontabLine:
    if not line.strip():
        return CommentLine(number, None)
    if line.startswith("#"):
        return CommentLine(number, line.strip("#" + _BLANKS))
    reject_invalid_bytes(line, number)
    if setting := _SETTING.fullmatch(line):
        return _parse_setting(number, setting[1], setting[2].rstrip(_BLANKS), dialect)
    if line.startswith(("export ", "export\t")):
        raise InvalidFile.at(number, "Cron does not support `export`. Write only NAME=value.")
    if line[0] not in "0123456789*@-~":
        word = quoted(_split_first_word(line)[0])
        hint = "" if dialect.busybox else " Lines cannot be continued."
        raise InvalidFile.at(number, f"A job, setting or comment cannot begin with {word}.{hint}")
    return _parse_job(number, line.removeprefix("-").lstrip(_BLANKS), dialect, system)


def _parse_setting(number: int, name: str, value: str, dialect: Dialect) -> SettingLine:
    if dialect.busybox:
        value = _split_first_word(value.partition("#")[0])[0]
    elif value.startswith(("'", '"')):
        if len(value) < 2 or value[-1] != value[0]:
            raise InvalidFile.at(number, "The value begins with a quote, but does not end with it.", name)
        value = value[1:-1].rstrip(_BLANKS) if dialect.trims_quoted_values else value[1:-1]
    return SettingLine(number, name, value)


def _parse_job(number: int, line: str, dialect: Dialect, system: bool) -> JobLine:
    cron, rest = _split_schedule(number, line, system)
    user = None
    if system:
        user, rest = _split_first_word(rest)
        if not _USER.fullmatch(user):
            raise InvalidFile.at(number, f"{quoted(user)} is not a user name. Is --system right?", "user")
    word, after = _split_first_word(rest)
    mail_on_failure = word == "-n" and not dialect.busybox
    if dialect.busybox:
        command, stdin = rest if line.startswith("@") else _cut_at_hash(number, rest), None
    else:
        command, stdin = _cut_at_percent(number, after if mail_on_failure else rest, dialect)
    if not (trimmed := command.rstrip(_BLANKS)).endswith("\\"):  # After a backslash, the blank is escaped.
        command = trimmed
    if not command:
        where = f" after the user {quoted(user)}" if user else ""
        raise InvalidFile.at(number, f"There is no command{where}.", "command")
    return JobLine(number, _GAP.sub(" ", line.rstrip(_BLANKS)), cron, user, command, stdin, mail_on_failure)


def _split_schedule(number: int, line: str, system: bool) -> tuple[str, str]:
    """Return the five time fields or the alias, and the rest of the line."""
    count = 1 if line.startswith("@") else 5
    *fields, rest = _GAP.split(line, maxsplit=count)
    if invisible := next((char for char in "".join(fields) if not char.isprintable()), None):
        raise InvalidFile.at(number, f"The schedule has an invisible U+{ord(invisible):04X}. Retype it.")
    if len(fields) < count or not rest:
        needs = "a user and a command" if system else "a command"
        raise InvalidFile.at(number, f"A job needs five time fields or an alias like @daily, then {needs}.")
    word = _split_first_word(rest)[0]
    is_user_id = system and word.isdecimal() and len(word) > 2
    if count == 5 and _SIXTH_FIELD.fullmatch(word) and not is_user_id:
        raise InvalidFile.at(number, f"{quoted(word)} looks like a sixth time field. Cron has five.", "cron")
    return " ".join(fields), rest


def _split_first_word(text: str) -> tuple[str, str]:
    word, *rest = _GAP.split(text, maxsplit=1)
    return word, "".join(rest)


def _cut_at_percent(number: int, text: str, dialect: Dialect) -> tuple[str, str | None]:
    """Return the command, which the first bare % ends, and its input, where each further % is a newline."""
    end = found.end() if (found := _BEFORE_PERCENT.match(text)) else 0
    escapes = {"\\%": "%"} | ({"\\\\": "\\"} if dialect.collapses_backslashes else {})
    command = re.sub(r"\\.", lambda pair: escapes.get(pair[0], pair[0]), text[:end])
    if end < len(text) and (token := unclosed_token(command)):
        message = (
            f"Cron ends a command at the first %, which leaves {token} open here, so this line cannot run. "
            "Write \\% for a plain %, or add --dialect busybox if that is your cron."
        )
        raise InvalidFile.at(number, message, "command")
    stdin = re.sub(r"\\?%", lambda percent: "\n" if percent[0] == "%" else "%", text[end + 1 :])
    return command, stdin.removesuffix("\n") + "\n" if stdin else None


def _cut_at_hash(number: int, text: str) -> str:
    """Return the command without its comment, which in BusyBox begins at any #."""
    command, cut, _ = text.partition("#")
    if cut and (token := unclosed_token(command)):
        message = f"BusyBox ends a command at the first #, which leaves {token} open here. Use a script."
        raise InvalidFile.at(number, message, "command")
    return command
