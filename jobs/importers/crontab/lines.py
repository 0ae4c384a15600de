"""The grammar of a crontab. Pure: it judges neither schedules nor zones."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jobs.importers.decoding import UNDECODED, why_undecoded
from jobs.importers.problems import Problem, Wrong
from jobs.schedules.errors import quoted

BLANKS = " \t"

_GAP = re.compile(r"[ \t]+")
_SETTING = re.compile(r"([^\s=@*'\"0-9-][^\s=]*)[ \t]*=[ \t]*(.*)", re.DOTALL)
_USER = re.compile(r"\w[\w.@\\-]*\$?")
_DAY = "(?:sun|mon|tue|wed|thu|fri|sat)"
_SIXTH_FIELD = re.compile(rf"\*.*|[0-9?][0-9*?,/#-]*|{_DAY}(?:[,-]{_DAY})+", re.IGNORECASE)
_ESCAPE_OR_PERCENT = re.compile(r"(\\.|%)", re.DOTALL)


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


def read(text: str, *, system: bool) -> Iterator[Comment | Setting | Entry | Problem]:
    """One item for each line."""
    lines = text.removesuffix("\n").split("\n") if text else []
    for number, line in enumerate(lines, 1):
        try:
            yield _line(number, line.lstrip(BLANKS), system)
        except Wrong as wrong:
            yield from wrong.problems


def _line(number: int, line: str, system: bool) -> Comment | Setting | Entry:
    if not line.strip():
        return Comment(number, None)
    if line.startswith("#"):
        if UNDECODED.search(line):
            line = line.encode(errors="surrogateescape").decode("cp1252", errors="replace")
        return Comment(number, line.strip("#" + BLANKS))
    if why := why_undecoded(line):
        raise Wrong.at(number, why)
    if setting := _SETTING.fullmatch(line):
        return Setting(number, setting[1], _value(number, setting[1], setting[2].rstrip(BLANKS)))
    if line.startswith(("export ", "export\t")):
        raise Wrong.at(number, "Cron does not know `export`. Write NAME=value alone.")
    if line[0] not in "0123456789*@-~":
        start = quoted(_GAP.split(line)[0])
        raise Wrong.at(number, f"No job, setting or comment begins with {start}. Lines cannot be continued.")
    return _entry(number, line.removeprefix("-").lstrip(BLANKS), system)


def _value(number: int, name: str, value: str) -> str:
    if not value.startswith(("'", '"')):
        return value
    if len(value) < 2 or value[-1] != value[0]:
        raise Wrong.at(number, "The value begins with a quote, so it must end with the same one.", name)
    return value[1:-1]


def _entry(number: int, line: str, system: bool) -> Entry:
    count = 1 if line.startswith("@") else 5
    *fields, rest = _GAP.split(line, maxsplit=count)
    if odd := next((char for char in "".join(fields) if not char.isprintable()), None):
        raise Wrong.at(number, f"The schedule has the unseen character U+{ord(odd):04X}. Type it again.")
    if len(fields) < count or not rest:
        needs = "a user and a command" if system else "a command"
        raise Wrong.at(number, f"A job needs five time fields or an alias such as @daily, then {needs}.")
    word, after = _first_word(rest)
    if count == 5 and _SIXTH_FIELD.fullmatch(word) and not (system and word.isdecimal() and len(word) > 2):
        raise Wrong.at(number, f"{quoted(word)} looks like a sixth time field. Cron has five.", "cron")
    user = None
    if system:
        if not _USER.fullmatch(word):
            raise Wrong.at(number, f"{quoted(word)} is no user's name. Is --system right?", "user")
        user, rest = word, after
        word, after = _first_word(rest)
    command, stdin = _cut(after if word == "-n" else rest)
    if not command:
        whose = f" after the user {quoted(user)}" if user else ""
        raise Wrong.at(number, f"There is no command{whose}.", "command")
    content = _GAP.sub(" ", line.rstrip(BLANKS))
    return Entry(number, content, " ".join(fields), user, command, stdin, word == "-n")


def _first_word(text: str) -> tuple[str, str]:
    word, *rest = _GAP.split(text, maxsplit=1)
    return word, "".join(rest)


def _cut(text: str) -> tuple[str, str | None]:
    """The command, which the first bare % ends, and its input, in which each further one is a newline."""
    meanings = {"%": "\n", "\\%": "%"}
    text = "".join(meanings.get(part, part) for part in _ESCAPE_OR_PERCENT.split(text))
    command, _, stdin = text.partition("\n")
    if not (trimmed := command.rstrip(BLANKS)).endswith("\\"):  # there the blank is part of a word
        command = trimmed
    return command, stdin.removesuffix("\n") + "\n" if stdin else None
