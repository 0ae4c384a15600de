"""Sends one e-mail or HTTP request. Each function blocks, uses no database, and returns an error or ""."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from typing import Any

from django.core import mail

from jobs.alerts.messages import AlertMessage
from jobs.alerts.smtp_timeout import session_timeout
from runs.conf import conf
from runs.executors.http.request_secrets import fill_url
from runs.executors.output.masking import mask_secrets
from runs.targets.placeholders import SecretValues, UnusableSecret

TIMEOUT_SECONDS = 10  # The limit for an HTTP request, and for each SMTP command.
MAIL_SECONDS = 25  # The limit for an SMTP session up to its last reply. A stopping scheduler waits this long.
_ANYWHERE = ("0.0.0.0/0", "::/0")


def send_email(message: AlertMessage) -> str:
    headers = {"Message-ID": f"<{message.key}@tickbook>", "Auto-Submitted": "auto-generated"}
    email = mail.EmailMessage(
        f"[Tickbook] {message.subject}", message.as_text(), to=[message.first.address], headers=headers
    )
    # Django 6.1 replaces get_connection() with `mailers`.
    mailer: Any = mail.mailers.default if hasattr(mail, "mailers") else mail.get_connection()
    mailer.timeout = TIMEOUT_SECONDS
    with session_timeout(mailer, MAIL_SECONDS) as watchdog:
        try:
            mailer.send_messages([email])
        except OSError as error:  # This includes smtplib's errors.
            why = " in time." if watchdog.timed_out else f": {type(error).__name__}: {error}"
            return f"The mail server (EMAIL_URL) did not accept it{why}"
    return ""


def send_webhook(message: AlertMessage, values: SecretValues) -> str:
    """POST the message as JSON. `values` has the secrets that its URL uses."""
    try:
        url = fill_url(message.first.address, values)
    except UnusableSecret as error:
        return str(error)
    headers = {"Content-Type": "application/json", "Idempotency-Key": message.key}
    body = json.dumps(message.as_json()).encode()
    return _masked(asyncio.run(_request("POST", url, conf.http_allow, headers, body)), url, values)


def call_heartbeat_url(url: str) -> str:
    """Call the heartbeat URL. It comes from a setting and not from a user, so any address is allowed."""
    return _masked(asyncio.run(_request("GET", url, _ANYWHERE)), url, {})


def _masked(error: str, url: str, values: Mapping[str, str]) -> str:
    """Return the error without the secrets or the URL, whose path may be a credential."""
    return mask_secrets(error, {**values, "": url})


async def _request(
    method: str, url: str, allowed: Iterable[str], headers: Mapping[str, str] | None = None, data: Any = None
) -> str:
    # The import is here because aiohttp takes 15 MB, and many schedulers never send a request.
    from runs.executors.http import http_client

    try:
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            http_client.open_session(allowed) as session,
            session.request(
                method, http_client.exact_url(url), headers=headers, data=data, allow_redirects=False
            ) as response,
        ):
            return "" if 200 <= response.status < 300 else f"The server answered {response.status}."
    except TimeoutError:
        return f"The server did not answer within {TIMEOUT_SECONDS} s."
    except http_client.REQUEST_ERRORS as error:
        return http_client.describe_failure(error)
    except Exception as error:  # The error is returned, so that the caller masks it.
        return f"It could not be sent: {type(error).__name__}: {error}"
