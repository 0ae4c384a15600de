"""A name for a crontab's job, which has none."""

import re
import unicodedata
from collections.abc import Sequence

from jobs.importers.crontab import shell_syntax
from runs.targets.credentials import find_credentials

WIDTH = 100
MOST_COMMENT_LINES = 3  # more are a file's header, or a manual

_JOINERS = "\u200c\u200d"  # unseen, but part of some words and emoji
_NOT_A_TITLE = re.compile(
    r"-?(?:@[a-z]+|[0-9*][0-9*,/~-]* [0-9*][0-9*,/~-]*) "  # a job that is switched off
    r"|\w+ ?=|\||\.-|m h +dom|min(?:ute)? hour|!"  # such a setting, a legend of the fields, a #! line
    r"|DO NOT EDIT|(?:BEGIN|END)\b",
    re.IGNORECASE,
)


def choose_name(comments: Sequence[str], command: str) -> str:
    """Return the comment just above the job if that is short, or else its program.

    Alerts carry the name to mail and chat, so it has none of the command's arguments.
    """
    lines = [_plain(comment).strip("-=_ ") for comment in comments]
    lines = [line for line in lines if any(map(str.isalnum, line))]
    title = re.sub(r"^(?:Ansible|Puppet Name|Chef Name): ", "", " ".join(lines))
    if (
        0 < len(title) <= WIDTH
        and len(lines) <= MOST_COMMENT_LINES
        and not any(map(_NOT_A_TITLE.match, lines))
        and not any(find_credentials(title))
    ):
        return title
    text = _plain(shell_syntax.program(command) or "command")
    # Paths that are alike mostly differ at the end.
    return text if len(text) <= WIDTH else f"{text[: WIDTH // 2]}…{text[1 - WIDTH // 2 :]}"


def _plain(text: str) -> str:
    kept = (char if char.isprintable() or char in _JOINERS else " " for char in text)
    return unicodedata.normalize("NFC", " ".join("".join(kept).split()))
