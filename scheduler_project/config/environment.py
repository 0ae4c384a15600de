"""Reads settings from the environment and `.env`. A bad value raises an error that names its setting."""

import codecs
import ipaddress
import math
import os
import re
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

T = TypeVar("T")

# As in a shell, `#` begins a comment only after a space, so a password may contain one.
_SETTING = re.compile(
    r"""(?:export\s+)?([A-Za-z0-9_]+)\s*=(?:\s*("(?:\\"|[^"])*"|'[^']*'|[^\s#"'].*?)|(#.*?))??(?:\s+#.*)?"""
)


class BadSetting(ImproperlyConfigured):
    def __init__(self, name: str, why: object) -> None:
        super().__init__(f"{name}: {why}")


def load_env_file() -> None:
    """Variables that are already set win over the file's."""
    named = os.environ.get("TICKBOOK_ENV_FILE")
    file = Path(named or ".env")
    # `.env` is also a common name for a virtual environment's folder.
    if not named and not os.path.isfile(file):
        return
    try:
        for name, value in _settings_in(file.read_bytes()).items():
            os.environ.setdefault(name, value)
    except (OSError, ValueError) as error:
        raise BadSetting("TICKBOOK_ENV_FILE", f"cannot read {file.absolute()}: {error}") from None


def _settings_in(raw: bytes) -> dict[str, str]:
    """Return each value as it is written. An error gives a line's number only, since it may hold a secret."""
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell's `>` writes this
    settings = {}
    for place, line in enumerate(re.split(r"\r\n?|\n", raw.decode("utf-16" if wide else "utf-8-sig")), 1):
        if found := _SETTING.fullmatch(line := line.strip()):
            settings[found[1]] = _unquoted(found[2] or found[3] or "")
        elif line and not line.startswith("#"):
            raise ValueError(f"line {place} is not NAME=value, or its quotes do not enclose the whole value.")
    return settings


def _unquoted(value: str) -> str:
    """Remove the quotes. A backslash is kept, as Windows paths and passwords need, except before a quote."""
    if value.startswith('"'):
        return value[1:-1].replace('\\"', '"')
    return value[1:-1] if value.startswith("'") else value


def read(name: str, parse: Callable[[str], T], default: T) -> T:
    """An empty value counts as unset. `parse` raises ValueError to say what is wrong."""
    # Not `Env()(name)`, which takes a value that begins with "$", as a key may, for another variable's name.
    text = os.environ.get(name, "").strip()
    try:
        return parse(text) if text else default
    except ValueError as error:
        raise BadSetting(name, error) from None


def number(least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise ValueError(f"{text!r} is not a number from {least} to {most}.")
        return value

    return parse


def whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise ValueError(f"{text!r} is not a whole number from {least} to {most}.")
        return int(text)

    return parse


def flag(text: str) -> bool:
    if text.lower() in ("1", "true", "yes", "on"):
        return True
    if text.lower() in ("0", "false", "no", "off"):
        return False
    raise ValueError(f"{text!r} is neither true nor false.")


def path(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()


def certificates(text: str) -> Path:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path(text))
    except OSError as error:
        raise ValueError(f"cannot read PEM certificates from {path(text)}: {error}") from None
    return path(text)


def web_address(text: str) -> str:
    # The message does not quote it, since a monitor's address is its credential.
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or len(text.split()) > 1:
        raise ValueError("give a URL that begins with http:// or https://.")
    return text


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def modules(text: str) -> list[str]:
    for name in words(text):
        if not all(part.isidentifier() for part in name.split(".")):
            raise ValueError(f"{name!r} is not a module name such as billing.tasks.")
    return words(text)


def tasks_by_team(text: str) -> dict[str, list[str]]:
    opened: dict[str, list[str]] = {}
    for clause in filter(str.strip, text.split(";")):
        team, _, tasks = (part.strip() for part in clause.partition("="))
        if not team or not words(tasks):
            raise ValueError(f"{clause.strip()!r} is not TEAM=TASKS, as in sales=shop.tasks.*;ops=a.tasks.b.")
        for task in words(tasks):
            if "." not in task or not all(part.isidentifier() for part in task.removesuffix(".*").split(".")):
                raise ValueError(
                    f"{task!r} is neither a task such as shop.tasks.ship nor a pattern such as shop.tasks.*. "
                    "Put a semicolon between teams."
                )
        opened.setdefault(team, []).extend(words(tasks))
    return opened


def networks(text: str) -> list[str]:
    # Strict, because reading 10.1.2.3/8 as all of 10.0.0.0/8 would open more than was meant.
    try:
        return [str(ipaddress.ip_network(word)) for word in words(text)]
    except ValueError as error:
        raise ValueError(f"{error}; list networks such as 10.0.0.0/8,fd00::/8.") from None
