"""What all of Tickbook's requests share: where they may go, and the words for their failures."""

import os
import string
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, urlsplit

import aiohttp
from django.core.exceptions import ImproperlyConfigured
from yarl import URL

from runs.executors.addresses import AddressGuard

# Below the idle limit of common servers: a request sent just as one hangs up would cost an attempt.
KEEP_ALIVE_SECONDS = 1.0
MAX_RESPONSE_HEADER = 64 * 1024
FAILURES = (aiohttp.ClientError, OSError, ValueError)


def open_session(allowed: Iterable[str]) -> aiohttp.ClientSession:
    """It reaches public addresses and these networks. It has no timeout: the caller holds one deadline."""
    try:
        guard = AddressGuard(allowed)
    except ValueError as error:
        raise ImproperlyConfigured(str(error)) from None
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, socket_factory=guard.open_socket
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "Tickbook", "Accept-Encoding": "identity"},
        skip_auto_headers=["Content-Type"],
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
        trust_env=False,
        max_field_size=MAX_RESPONSE_HEADER,
    )
    # Or aiohttp sends a GET, PUT or DELETE again when the connection drops. It has no public switch.
    session._retry_connection = False
    return session


@lru_cache(maxsize=1024)
def exact_url(text: str) -> URL:
    """Keeps the path and query as written. Left to itself yarl respells them, which breaks signed URLs."""
    url = urlsplit(text)
    origin = str(URL(f"{url.scheme}://{url.netloc}")).rstrip("/")
    rest = f"{url.path}?{url.query}" if url.query else url.path
    return URL(origin + quote(rest, safe=string.punctuation), encoded=True)


def explain(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"The TLS certificate of {error.host} was refused: {error.certificate_error}"
        case aiohttp.ClientConnectorDNSError():
            return f"The name {error.host} could not be resolved: {error.os_error}"
        case aiohttp.ClientConnectorError():
            cause = error.os_error
            why = (
                os.strerror(cause.errno)
                if isinstance(cause, ConnectionError) and cause.errno
                else cause.strerror
            )
            return f"Could not connect to {error.host}, port {error.port}: {why or cause}."
        case aiohttp.ServerDisconnectedError():
            return "The server closed the connection without a complete answer."
        case aiohttp.ClientPayloadError():
            return "The response's body was cut short or malformed."
        case aiohttp.ClientResponseError():
            return f"The response is not valid HTTP: {error.message}"
    return f"The request failed: {type(error).__name__}: {error}"
