"""Executes HTTP targets."""

import json
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

import aiohttp
from yarl import URL

from runs.conf import conf
from runs.executors import facts
from runs.executors.coroutine_executor import CoroutineExecutor
from runs.executors.http.http_client import REQUEST_ERRORS, describe_failure, exact_url, open_session
from runs.executors.http.request_secrets import fill_request
from runs.executors.http.signatures import signature_headers
from runs.executors.output.capture import OutputBuffer
from runs.formats.humanize import escape_controls
from runs.protocol import AttemptResult, ClaimedRun
from runs.targets.placeholders import SecretValues

MAX_RETRY_AFTER = 365 * 86400.0
_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")


class HttpExecutor(CoroutineExecutor):
    _session: aiohttp.ClientSession | None = None

    async def start(self, *, warm: bool) -> None:
        self._session = open_session(conf.http_allow)

    async def close(self) -> None:
        await super().close()
        if self._session:
            await self._session.close()

    async def _execute(self, work: ClaimedRun, ending: AttemptResult, output: OutputBuffer) -> None:
        assert self._session is not None
        target = work.target if work.secrets is None else fill_request(work.target, work.secrets)
        headers = {**target["headers"], **facts.as_headers(work)}
        body, content_type = _encode(_body_of(target))
        if content_type and "content-type" not in map(str.lower, target["headers"]):
            headers["Content-Type"] = content_type
        if name := target.get("signing_secret"):
            values = SecretValues() if work.secrets is None else work.secrets
            headers |= signature_headers(
                name, values, work.context.idempotency_key, int(time.time()), body or b""
            )
        try:
            async with self._session.request(
                target["method"], exact_url(target["url"]), headers=headers, data=body, allow_redirects=False
            ) as response:
                _judge(response, ending)
                while chunk := await response.content.readany():
                    output.add(chunk)
        except REQUEST_ERRORS as error:
            ending.error = f"{ending.error} {describe_failure(error)}".lstrip()


def parse_retry_after(value: str, now: datetime) -> float | None:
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


def _body_of(target: dict[str, Any]) -> Any:
    """Return the body to send. A receiver's library parses a signed body, and fails on an empty one."""
    if target["body"] is None and target.get("signing_secret") and target["method"] in _METHODS_WITH_BODY:
        return {}
    return target["body"]


def _encode(body: Any) -> tuple[bytes | None, str | None]:
    if body is None:
        return None, None
    if isinstance(body, str):
        return body.encode(), "text/plain; charset=utf-8"
    return json.dumps(body).encode(), "application/json"


def _judge(response: aiohttp.ClientResponse, ending: AttemptResult) -> None:
    ending.http_status = status = response.status
    if 200 <= status < 300:
        return
    ending.error = f"The server answered {status} {escape_controls(response.reason or '')}".rstrip() + "."
    if 300 <= status < 400 and "Location" in response.headers:
        ending.error += (
            f" Redirects are not followed{_redirect_hint(response.url, response.headers['Location'])}."
        )
    ending.retryable = status != HTTPStatus.GONE
    if "Retry-After" in response.headers:
        ending.retry_after = parse_retry_after(response.headers["Retry-After"], datetime.now(UTC))


def _redirect_hint(asked: URL, location: str) -> str:
    """Say how the new address differs, without quoting it: it may hold a secret, or a session's token."""
    try:
        moved = asked.join(URL(location))
        if moved.host != asked.host:
            return "; this one leads to another host"
        if moved.path.rstrip("/") != asked.path.rstrip("/"):
            return "; this one leads to another path, such as a login page"
    except ValueError:
        return ""
    if moved.path != asked.path:
        return f"; {'add a' if moved.path.endswith('/') else 'remove the'} slash at the end of the URL's path"
    return "; use https in the URL" if (asked.scheme, moved.scheme) == ("http", "https") else ""
