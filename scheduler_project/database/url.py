"""Turns DATABASE_URL into Django's settings. No message here quotes the URL, which holds a password.

Text is read as libpq reads it: only percent-encoding is undone, so "+" and "0123" stay as they are.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import environ

from runs.db.engines import POSTGRESQL_OPTIONS, SQLITE_OPTIONS
from scheduler_project.config import environment

_PERSISTENT = {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
# The names in a query that are Django's settings, and not options of the driver.
_SETTINGS: dict[str, Callable[[str], object]] = {
    "USER": str,
    "PASSWORD": str,
    "CONN_MAX_AGE": lambda text: None if text == "None" else int(text),
    "CONN_HEALTH_CHECKS": environment.flag,
    "DISABLE_SERVER_SIDE_CURSORS": environment.flag,
    "ATOMIC_REQUESTS": environment.flag,
    "AUTOCOMMIT": environment.flag,
}
_NUMBERS = {"isolation_level", "prepare_threshold"} | {
    name for name, default in POSTGRESQL_OPTIONS.items() if isinstance(default, int)
}
_SERVER = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]*))(?::(?P<port>[0-9]{1,5}))?")
_EXPECTED = (
    "expected postgres://USER:PASSWORD@HOST:PORT/NAME, with special characters percent-encoded, "
    "or sqlite:////PATH/TO/FILE."
)


def parse(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url)
        if url.startswith(("postgres://", "postgresql://", "psql://", "pgsql://")) and "#" not in url:
            return _postgresql(parts)
        if url.startswith("sqlite:///") and (name := _before_query(parts)["NAME"]) != ":memory:":
            settings, options = _query(parts)
            if "timeout" in options:
                options["timeout"] = float(options["timeout"])
            return sqlite(environment.path(name), **options) | settings
    except ValueError:
        pass
    raise ValueError(_EXPECTED)


def sqlite(file: Path, **options: object) -> dict[str, Any]:
    return {
        **_PERSISTENT,
        "ENGINE": "scheduler_project.database.sqlite",
        "NAME": str(file),
        "OPTIONS": SQLITE_OPTIONS | options,
    }


def _postgresql(url: SplitResult) -> dict[str, Any]:
    # A bare "/" in a password would make the rest of it pass for a name, and be shown in messages.
    if "@" in url.path:
        raise ValueError
    given, (settings, options) = _before_query(url), _query(url)
    if not (given["NAME"] or "service" in options or "dbname" in options):
        raise ValueError
    if servers := url.netloc.rpartition("@")[2]:
        given["HOST"], given["PORT"] = _hosts_and_ports(servers)
    if "," in (given["HOST"] or options.get("host", "")):
        options.setdefault("target_session_attrs", "read-write")
    return {
        **_PERSISTENT,
        "DISABLE_SERVER_SIDE_CURSORS": True,  # They do not survive PgBouncer's transaction mode.
        **given,
        **settings,
        "ENGINE": "scheduler_project.database.postgresql",
        "NAME": given["NAME"] or options.pop("dbname", ""),
        "OPTIONS": POSTGRESQL_OPTIONS | options,
    }


def _before_query(url: SplitResult) -> dict[str, Any]:
    """Return django-environ's reading of all but the query. It would take a bare "+" for a space."""
    text = f"{url.scheme}://{url.netloc}{url.path or '/'}"
    return dict(environ.Env.db_url_config(text.replace("+", "%2B")))


def _query(url: SplitResult) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the query's Django settings and driver options. django-environ would make 123 of "0123"."""
    settings: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for pair in filter(None, url.query.split("&")):
        name, value = map(_decoded, pair.split("=", 1))  # With no "=", it is the rest of a value with an "&".
        if not value:
            continue
        if convert := _SETTINGS.get(name.upper()):
            settings[name.upper()] = convert(value)
        else:
            options[name] = int(value) if name in _NUMBERS else value
    return settings, options


def _decoded(text: str) -> str:
    return unquote(text, errors="strict")


def _hosts_and_ports(servers: str) -> tuple[str, str]:
    """Return the two lists as libpq wants them. django-environ gives the port in `a,b:5433` to both."""
    hosts, ports = [], []
    for server in servers.split(","):
        match = _SERVER.fullmatch(server)
        if not match or int(match["port"] or 0) > 65535:
            raise ValueError
        hosts.append(unquote(match["ipv6"] or match["name"]))
        ports.append(match["port"] or "")
    return ",".join(hosts), ",".join(ports) if any(ports) else ""
