"""Executes HTTP targets."""

import json
import os
import string
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
from django.core.exceptions import ImproperlyConfigured
from yarl import URL

from runs.conf import conf
from runs.executors import facts
from runs.executors.addresses import AddressGuard
from runs.executors.base import Ending, Work
from runs.executors.output import Output
from runs.executors.slotted import SlottedExecutor

# Below the idle limit of common servers: a request sent just as one hangs up would cost an attempt.
KEEP_ALIVE_SECONDS = 1.0
MAX_RESPONSE_HEADER = 64 * 1024
MAX_RETRY_AFTER = 365 * 86400.0


class HttpExecutor(SlottedExecutor):
    _session: aiohttp.ClientSession | None = None

    async def start(self, *, warm: bool) -> None:
        try:
            guard = AddressGuard(conf.http_allow)
        except ValueError as error:
            raise ImproperlyConfigured(str(error)) from None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, socket_factory=guard.open_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "Tickbook", "Accept-Encoding": "identity"},
            skip_auto_headers=["Content-Type"],
            timeout=aiohttp.ClientTimeout(),  # None of its own: the worker holds the one deadline.
            auto_decompress=False,
            trust_env=False,
            max_field_size=MAX_RESPONSE_HEADER,
        )
        # Or aiohttp sends a GET, PUT or DELETE again when the connection drops. It has no public switch.
        self._session._retry_connection = False

    async def close(self) -> None:
        await super().close()
        if self._session:
            await self._session.close()

    async def _execute(self, work: Work, ending: Ending, output: Output) -> None:
        assert self._session is not None
        target = work.target
        headers = {**target["headers"], **facts.as_headers(work)}
        body, content_type = _encode(target["body"])
        if content_type and "content-type" not in map(str.lower, target["headers"]):
            headers["Content-Type"] = content_type
        try:
            async with self._session.request(
                target["method"], _exact_url(target["url"]), headers=headers, data=body, allow_redirects=False
            ) as response:
                _judge(response, ending)
                while chunk := await response.content.readany():
                    output.add(chunk)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            ending.error = f"{ending.error} {_explain(error)}".lstrip()


def retry_after(value: str, now: datetime) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date; None if it is neither."""
    value = value.strip()
    if value.isascii() and value.isdigit():
        return min(float(value), MAX_RETRY_AFTER)
    try:
        until = parsedate_to_datetime(value)
        seconds = (until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0.0), MAX_RETRY_AFTER)


def _encode(body: Any) -> tuple[bytes | None, str | None]:
    if body is None:
        return None, None
    if isinstance(body, str):
        return body.encode(), "text/plain; charset=utf-8"
    return json.dumps(body).encode(), "application/json"


@lru_cache(maxsize=1024)
def _exact_url(text: str) -> URL:
    """Keeps the path and query as written. Left to itself yarl respells them, which breaks signed URLs."""
    url = urlsplit(text)
    origin = str(URL(f"{url.scheme}://{url.netloc}")).rstrip("/")
    rest = f"{url.path}?{url.query}" if url.query else url.path
    return URL(origin + quote(rest, safe=string.punctuation), encoded=True)


def _judge(response: aiohttp.ClientResponse, ending: Ending) -> None:
    ending.http_status = status = response.status
    if 200 <= status < 300:
        return
    ending.error = f"The server answered {status} {response.reason or ''}".rstrip() + "."
    if 300 <= status < 400 and "Location" in response.headers:
        ending.error += f" Redirects are not followed; this one leads to {response.headers['Location']}"
    ending.retryable = status != HTTPStatus.GONE
    if "Retry-After" in response.headers:
        ending.retry_after = retry_after(response.headers["Retry-After"], datetime.now(UTC))


def _explain(error: Exception) -> str:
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
