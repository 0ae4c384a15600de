"""Choose a name for a crontab's job."""

import re
import shlex
import unicodedata
from collections.abc import Sequence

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
_SUBSTITUTION = re.compile(r"`[^`]*`|\$\([^()]*\)")
_PROGRAM = re.compile(r"[\w./~$@{][\w./~$@{}+-]*")
_OPERATORS = set("();&|")
# These commands only prepare for a line's main program. They are skipped with their arguments.
_SETUP_COMMAND = re.compile(r"cd|test|\[\[?|\.|source|export|set|umask|ulimit|sleep|command|if")
_PREFIXES = {"{", "!", "then", "exec", "nohup"}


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
    program, half = _printable(_main_program(command) or "command"), _MAX_LENGTH // 2
    # The middle is cut, because similar paths mostly differ at the end.
    return program if len(program) <= _MAX_LENGTH else f"{program[:half]}…{program[1 - half :]}"


def _printable(text: str) -> str:
    kept = (char if char.isprintable() or char in _JOINERS else " " for char in text)
    return unicodedata.normalize("NFC", " ".join("".join(kept).split()))


def _main_program(command: str) -> str | None:
    """Return the program that a command runs, with none of its arguments or variables."""
    text, replaced = command[:4096], 1
    while replaced:  # Each pass removes the innermost command substitutions.
        text, replaced = _SUBSTITUTION.subn("''", text)
    words = shlex.shlex(text, posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    first_setup, in_arguments = None, False
    try:
        for word in words:
            if word and set(word) <= _OPERATORS:
                in_arguments = False
            elif in_arguments or word in _PREFIXES or re.match(r"\w+=", word):
                continue
            elif _SETUP_COMMAND.fullmatch(word):
                first_setup, in_arguments = first_setup or word, True
            else:
                return word if _PROGRAM.fullmatch(word) else first_setup
    except ValueError:  # A quote is not closed.
        pass
    return first_setup
