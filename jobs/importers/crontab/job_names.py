"""Choose a name for a crontab's job."""

import re
import unicodedata
from collections.abc import Sequence

from jobs.importers.crontab.shell_syntax import main_program
from runs.targets.credentials import find_credentials

_MAX_LENGTH = 100
_MAX_COMMENT_LINES = 3  # A longer comment is a file header or documentation.
_JOINERS = "\u200c\u200d"  # These are invisible, but part of some words and emoji.
_NOT_A_TITLE = re.compile(
    r"-?(?:@[a-z]+|[0-9*][0-9*,/~-]* [0-9*][0-9*,/~-]*) "  # a commented-out job
    r"|\w+ ?=|\||\.-|m h +dom|min(?:ute)? hour|!"  # a commented-out setting, a column legend, a #! line
    r"|DO NOT EDIT|(?:BEGIN|END)\b",
    re.IGNORECASE,
)


def choose_name(comments: Sequence[str], command: str) -> str:
    """Return the comment just above the job if it is short, or else the job's program.

    Alerts send the name to mail and chat, so it never includes the command's arguments.
    """
    lines = [_printable(comment).strip("-=_ ") for comment in comments]
    lines = [line for line in lines if any(map(str.isalnum, line))]
    title = re.sub(r"^(?:Ansible|Puppet Name|Chef Name): ", "", " ".join(lines))
    if (
        0 < len(title) <= _MAX_LENGTH
        and len(lines) <= _MAX_COMMENT_LINES
        and not any(map(_NOT_A_TITLE.match, lines))
        and not any(find_credentials(title))
    ):
        return title
    program, half = _printable(main_program(command) or "command"), _MAX_LENGTH // 2
    # The middle is cut, because similar paths mostly differ at the end.
    return program if len(program) <= _MAX_LENGTH else f"{program[:half]}…{program[1 - half :]}"


def _printable(text: str) -> str:
    kept = (char if char.isprintable() or char in _JOINERS else " " for char in text)
    return unicodedata.normalize("NFC", " ".join("".join(kept).split()))
