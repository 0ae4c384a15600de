"""Parsers for the text of environment variables. Each raises ValueError to say what is wrong."""

import ipaddress
import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit


def number(minimum: float, maximum: float, *, whole: bool = False) -> Callable[[str], Any]:
    kind = "a whole number" if whole else "a number"

    def parse(text: str) -> float:
        with suppress(ValueError):
            value = int(text) if whole else float(text)
            if minimum <= value <= maximum and (text.isdecimal() or not whole):
                return value
        raise ValueError(f"{text!r} is not {kind} from {minimum} to {maximum}.")

    return parse


def boolean(text: str) -> bool:
    """Parse true or false. django-environ would read a misspelling as false."""
    if text.lower() in ("1", "true", "yes", "on"):
        return True
    if text.lower() in ("0", "false", "no", "off"):
        return False
    raise ValueError(f"{text!r} is neither true nor false.")


def path(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()


def ca_bundle(text: str) -> Path:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path(text))
    except OSError as error:
        raise ValueError(f"cannot read PEM certificates from {path(text)}: {error}") from None
    return path(text)


def http_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or len(text.split()) > 1:
        # The message does not quote the URL, because a monitor's URL is its credential.
        raise ValueError("give a URL that begins with http:// or https://.")
    return text


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def modules(text: str) -> list[str]:
    for name in words(text):
        if not _is_dotted_name(name):
            raise ValueError(f"{name!r} is not a module name such as billing.tasks.")
    return words(text)


def tasks_by_team(text: str) -> dict[str, list[str]]:
    allowed: dict[str, list[str]] = {}
    for clause in filter(str.strip, text.split(";")):
        team, _, tasks = (part.strip() for part in clause.partition("="))
        if not team or not words(tasks):
            raise ValueError(f"{clause.strip()!r} is not TEAM=TASKS, as in sales=shop.tasks.*;ops=a.tasks.b.")
        for task in words(tasks):
            if "." not in task or not _is_dotted_name(task.removesuffix(".*")):
                raise ValueError(
                    f"{task!r} is neither a task such as shop.tasks.ship nor a pattern such as shop.tasks.*. "
                    "Put a semicolon between teams."
                )
        allowed.setdefault(team, []).extend(words(tasks))
    return allowed


def networks(text: str) -> list[str]:
    # This is strict, because reading 10.1.2.3/8 as all of 10.0.0.0/8 would allow more than was meant.
    try:
        return [str(ipaddress.ip_network(word)) for word in words(text)]
    except ValueError as error:
        raise ValueError(f"{error}; list networks such as 10.0.0.0/8,fd00::/8.") from None


def _is_dotted_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))
