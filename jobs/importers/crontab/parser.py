"""Parse the lines of a crontab, in each cron's dialect. `reader` validates schedules and time zones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from jobs.importers.file_text import reject_invalid_bytes
from jobs.importers.parsed_file import InvalidFile, Problem
from jobs.schedules.errors import short_repr

_BLANKS = " \t"
_GAP = re.compile(r"[ \t]+")
_SETTING = re.compile(r"([^\s=@*'\"0-9-][^\s=]*)[ \t]*=[ \t]*(.*)", re.DOTALL)
_USER = re.compile(r"\w[\w.@\\-]*\$?")
_DAY = "(?:sun|mon|tue|wed|thu|fri|sat)"
_SIXTH_FIELD = re.compile(rf"\*.*|[0-9?][0-9*?,/#-]*|{_DAY}(?:[,-]{_DAY})+", re.IGNORECASE)
_SHELL_TOKEN = re.compile(r"""\\.|\$\(|(?<![^\s;&|(])#|[()'"`]""", re.DOTALL)
_BEFORE_PERCENT = re.compile(r"(?:[^\\%]|\\.?)*+", re.DOTALL)


@dataclass(frozen=True)
class Dialect:
    """How one cron reads a crontab. The variables that each sets are in `runs.executors`."""

    name: str
    busybox: bool = False  # BusyBox's crond shares little grammar with the other two.
    collapses_backslashes: bool = False  # `\\` in a command is one backslash.
    trims_quoted_values: bool = False  # A value loses its trailing blanks even inside quotes.
    cron_tz: bool = False  # CRON_TZ sets the time zone of later schedules.
    random_times: bool = False  # It supports RANDOM_DELAY, and ranges such as 6~15.
    fixed_variables: tuple[str, ...] = ("LOGNAME",)  # A crontab cannot set these.


DIALECTS = {
    "debian": Dialect("debian", collapses_backslashes=True, trims_quoted_values=True),
    "cronie": Dialect("cronie", cron_tz=True, random_times=True, fixed_variables=("LOGNAME", "USER")),
    "busybox": Dialect("busybox", busybox=True),
}
# Without --dialect, two forms that Debian's cron silently ignores mean what their author intended.
DEFAULT_DIALECT = replace(DIALECTS["debian"], cron_tz=True, trims_quoted_values=False)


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
        word = short_repr(_split_first_word(line)[0])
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
            raise InvalidFile.at(number, f"{short_repr(user)} is not a user name. Is --system right?", "user")
    word, after = _split_first_word(rest)
    mail_on_failure = word == "-n" and not dialect.busybox
    if dialect.busybox:
        command, stdin = rest if line.startswith("@") else _cut_at_hash(number, rest), None
    else:
        command, stdin = _cut_at_percent(number, after if mail_on_failure else rest, dialect)
    if not (trimmed := command.rstrip(_BLANKS)).endswith("\\"):  # After a backslash, the blank is escaped.
        command = trimmed
    if not command:
        where = f" after the user {short_repr(user)}" if user else ""
        raise InvalidFile.at(number, f"There is no command{where}.", "command")
    return JobLine(number, _GAP.sub(" ", line.rstrip(_BLANKS)), cron, user, command, stdin, mail_on_failure)


def _split_schedule(number: int, line: str, system: bool) -> tuple[str, str]:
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
        message = f"{short_repr(word)} looks like a sixth time field. Cron has five."
        raise InvalidFile.at(number, message, "cron")
    return " ".join(fields), rest


def _split_first_word(text: str) -> tuple[str, str]:
    word, *rest = _GAP.split(text, maxsplit=1)
    return word, "".join(rest)


def _cut_at_percent(number: int, text: str, dialect: Dialect) -> tuple[str, str | None]:
    """Return the command, which the first bare % ends, and its input, where each further % is a newline."""
    end = found.end() if (found := _BEFORE_PERCENT.match(text)) else 0
    escapes = {"\\%": "%"} | ({"\\\\": "\\"} if dialect.collapses_backslashes else {})
    command = re.sub(r"\\.", lambda pair: escapes.get(pair[0], pair[0]), text[:end])
    if end < len(text) and (token := _unclosed_token(command)):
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
    if cut and (token := _unclosed_token(command)):
        message = f"BusyBox ends a command at the first #, which leaves {token} open here. Use a script."
        raise InvalidFile.at(number, message, "command")
    return command


def _unclosed_token(command: str) -> str | None:
    """Return the quote, backtick or `$(` that is still open at the end of the command."""
    stack: list[str] = []
    position = 0
    while found := _SHELL_TOKEN.search(command, position):
        token, position = found[0], found.end()
        inside = stack[-1] if stack else ""
        if token == inside and token in '"`':
            stack.pop()
        elif token in ("`", "$("):
            stack.append(token)
        elif inside == '"' or token.startswith("\\"):
            continue
        elif token == "#":
            break
        elif token == "'":
            if not (position := command.find("'", position) + 1):
                return token
        elif token != ")":
            stack.append(token)
        elif inside.endswith("("):
            stack.pop()
    return stack[-1] if stack else None
