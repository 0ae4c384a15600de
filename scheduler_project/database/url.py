"""Turn DATABASE_URL into Django's settings. No error quotes the URL, which holds a password.

Text is read as libpq reads it: only percent-encoding is undone, so "+" and "0123" stay as they are.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import environ

from runs.db.engines import POSTGRESQL_OPTIONS, SQLITE_OPTIONS
from scheduler_project.config import parsers

_PERSISTENT = {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
# These names in a query string are Django's settings. All others are options of the driver.
_SETTINGS: dict[str, Callable[[str], object]] = {
    "USER": str,
    "PASSWORD": str,
    "CONN_MAX_AGE": lambda text: None if text == "None" else int(text),
    "CONN_HEALTH_CHECKS": parsers.boolean,
    "DISABLE_SERVER_SIDE_CURSORS": parsers.boolean,
    "ATOMIC_REQUESTS": parsers.boolean,
    "AUTOCOMMIT": parsers.boolean,
}
_INTEGER_OPTIONS = {"isolation_level", "prepare_threshold"} | {
    name for name, default in POSTGRESQL_OPTIONS.items() if isinstance(default, int)
}
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]*))(?::(?P<port>[0-9]{1,5}))?")
_EXPECTED = (
    "expected postgres://USER:PASSWORD@HOST:PORT/NAME, with special characters percent-encoded, "
    "or sqlite:////PATH/TO/FILE."
)


def parse(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url)
        if url.startswith(("postgres://", "postgresql://", "psql://", "pgsql://")) and "#" not in url:
            return _postgresql(parts)
        if url.startswith("sqlite:///") and (name := _parse_without_query(parts)["NAME"]) != ":memory:":
            settings, options = _parse_query(parts)
            if "timeout" in options:
                options["timeout"] = float(options["timeout"])
            return sqlite(parsers.path(name), **options) | settings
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
    # A bare "/" in a password would make the rest of it the database's name, which messages show.
    if "@" in url.path:
        raise ValueError
    server, (settings, options) = _parse_without_query(url), _parse_query(url)
    if not (server["NAME"] or "service" in options or "dbname" in options):
        raise ValueError
    if servers := url.netloc.rpartition("@")[2]:
        server["HOST"], server["PORT"] = _hosts_and_ports(servers)
    if "," in (server["HOST"] or options.get("host", "")):
        options.setdefault("target_session_attrs", "read-write")
    return {
        **_PERSISTENT,
        "DISABLE_SERVER_SIDE_CURSORS": True,  # They do not survive PgBouncer's transaction mode.
        **server,
        **settings,
        "ENGINE": "scheduler_project.database.postgresql",
        "NAME": server["NAME"] or options.pop("dbname", ""),
        "OPTIONS": POSTGRESQL_OPTIONS | options,
    }


def _parse_without_query(url: SplitResult) -> dict[str, Any]:
    """Return django-environ's reading of all but the query. It would take a bare "+" for a space."""
    text = f"{url.scheme}://{url.netloc}{url.path or '/'}"
    return dict(environ.Env.db_url_config(text.replace("+", "%2B")))


def _parse_query(url: SplitResult) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the query's Django settings and driver options. django-environ would read "0123" as 123."""
    settings: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for pair in filter(None, url.query.split("&")):
        # A pair with no "=" raises ValueError here. It is the rest of a value that had a bare "&".
        name, value = (unquote(text, errors="strict") for text in pair.split("=", 1))
        if not value:
            continue
        if convert := _SETTINGS.get(name.upper()):
            settings[name.upper()] = convert(value)
        else:
            options[name] = int(value) if name in _INTEGER_OPTIONS else value
    return settings, options


def _hosts_and_ports(servers: str) -> tuple[str, str]:
    """Return the two lists as libpq wants them. django-environ gives the port in `a,b:5433` to both."""
    hosts, ports = [], []
    for server in servers.split(","):
        match = _HOST_AND_PORT.fullmatch(server)
        if not match or int(match["port"] or 0) > 65535:
            raise ValueError
        hosts.append(unquote(match["ipv6"] or match["name"]))
        ports.append(match["port"] or "")
    return ",".join(hosts), ",".join(ports) if any(ports) else ""
