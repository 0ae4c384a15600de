"""EMAIL_URL and DEFAULT_FROM_EMAIL: the mail server and the sender of alerts."""

import socket
from email.utils import parseaddr
from typing import Any
from urllib.parse import unquote, urlsplit

import django
import environ

LOCAL: dict[str, Any] = {"EMAIL_HOST": "localhost", "EMAIL_PORT": 25}

_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465, "smtp+ssl": 465}
_STARTTLS_PORTS = (25, 587, 2525)

_MAILER_OPTIONS = {
    "EMAIL_HOST": "host",
    "EMAIL_PORT": "port",
    "EMAIL_HOST_USER": "username",
    "EMAIL_HOST_PASSWORD": "password",
    "EMAIL_USE_TLS": "use_tls",
    "EMAIL_USE_SSL": "use_ssl",
}


def for_django_version(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the EMAIL_ settings as they are, or as MAILERS, which replaces them from Django 6.1."""
    if django.VERSION < (6, 1):
        return settings
    options = {option: settings[name] for name, option in _MAILER_OPTIONS.items() if name in settings}
    return {"MAILERS": {"default": {"OPTIONS": options}}}


def parse(text: str) -> dict[str, Any]:
    """Return Django's EMAIL_ settings. No error quotes the URL, which holds a password."""
    url = urlsplit(text)
    if url.scheme not in _PORTS or not url.hostname or url.path.strip("/") or url.query or url.fragment:
        raise ValueError(
            "give smtp://HOST:PORT, or smtp+tls:// or smtps:// with USER:PASSWORD@HOST:PORT. "
            "Percent-encode special characters in the password."
        )
    try:
        port = url.port or _PORTS[url.scheme]
    except ValueError:
        raise ValueError(
            "the port is not a number. Percent-encode special characters in the password."
        ) from None
    return {
        **environ.Env.email_url_config(f"{_unambiguous_scheme(url.scheme, port)}://"),
        "EMAIL_HOST": url.hostname,
        "EMAIL_PORT": port,
        "EMAIL_HOST_USER": unquote(url.username or ""),
        "EMAIL_HOST_PASSWORD": unquote(url.password or ""),
    }


def _unambiguous_scheme(written: str, port: int) -> str:
    """Return the scheme that was meant. People write `smtps` for both kinds of TLS, so the port decides."""
    if port == _PORTS["smtp+ssl"]:
        return "smtp+ssl"
    if written == "smtps":
        return "smtp+tls" if port in _STARTTLS_PORTS else "smtp+ssl"
    return written


def parse_sender(text: str) -> str:
    if "@" not in parseaddr(text)[1] or not text.isprintable():
        raise ValueError(f"{text!r} is not an address such as Tickbook <tickbook@example.com>.")
    return text


def default_sender() -> str:
    return f"Tickbook <tickbook@{socket.gethostname()}>"
