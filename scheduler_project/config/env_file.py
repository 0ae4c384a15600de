"""Read `.env`, or the file that TICKBOOK_ENV_FILE names.

django-environ's reader is not used: it skips a line that it cannot parse and logs it, secret and all, and it
removes backslashes from quoted values.
"""

import os
import re
from pathlib import Path

import webencodings

from scheduler_project.config.environment import BadSetting

# As in a shell, `#` begins a comment only after a space, so a password may contain one.
_ASSIGNMENT = re.compile(
    r"""(?:export\s+)?([A-Za-z0-9_]+)\s*=(?:\s*("(?:\\"|[^"])*"|'[^']*'|[^\s#"'].*?)|(#.*?))??(?:\s+#.*)?"""
)


def load() -> None:
    """Add the file's variables to the environment. Those that are already set keep their values."""
    for name, value in read().items():
        os.environ.setdefault(name, value)


def read() -> dict[str, str]:
    """Return the file's variables, or raise BadSetting. Only a file that is named must exist."""
    named = os.environ.get("TICKBOOK_ENV_FILE")
    file = Path(named or ".env")
    if not named and not os.path.isfile(file):  # `.env` is also a common name for a virtual environment.
        return {}
    try:
        text, _ = webencodings.decode(file.read_bytes(), "utf-8", errors="strict")
        return _parse(text)
    except (OSError, ValueError) as error:
        raise BadSetting("TICKBOOK_ENV_FILE", f"cannot read {file.absolute()}: {error}") from None


def _parse(text: str) -> dict[str, str]:
    """Return each value as it is written. An error gives only a line's number, since it may hold a secret."""
    variables = {}
    for n, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        if match := _ASSIGNMENT.fullmatch(line):
            if "\0" in match[0]:
                raise ValueError(f"line {n} has a NUL character, which no variable can hold.")
            variables[match[1]] = _unquote(match[2] or match[3] or "")
        elif line and not line.startswith("#"):
            raise ValueError(f"line {n} is not NAME=value, or its quotes do not enclose the whole value.")
    return variables


def _unquote(value: str) -> str:
    """Remove the quotes. Keep backslashes, which Windows paths and passwords need, except before a quote."""
    if value.startswith('"'):
        return value[1:-1].replace('\\"', '"')
    return value[1:-1] if value.startswith("'") else value
