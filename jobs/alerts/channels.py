"""Sending one message. These block, touch no database, and return what went wrong, if anything."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from typing import Any

from django.core import mail

from jobs.alerts.messages import AlertMessage
from jobs.alerts.smtp_timeout import hanging_up
from runs.conf import conf
from runs.secrets import SecretValues, UnusableSecret, fill_url, mask_secrets

TIMEOUT_SECONDS = 10  # for a request, and for each step of SMTP
MAIL_SECONDS = 25  # for all of those steps but the last; a scheduler that is stopping waits for them
_ANYWHERE = ("0.0.0.0/0", "::/0")


def _mailer() -> Any:
    mailers = getattr(mail, "mailers", None)  # from Django 6.1
    mailer = mail.get_connection() if mailers is None else mailers.default
    mailer.timeout = TIMEOUT_SECONDS
    return mailer


def send_email(message: AlertMessage) -> str:
    headers = {"Message-ID": f"<{message.key}@tickbook>", "Auto-Submitted": "auto-generated"}
    email = mail.EmailMessage(
        f"[Tickbook] {message.subject}", message.as_text(), to=[message.first.address], headers=headers
    )
    mailer = _mailer()
    with hanging_up(mailer, MAIL_SECONDS) as watchdog:
        try:
            mailer.send_messages([email])
        except OSError as error:  # smtplib's errors among them
            why = " in time." if watchdog.hung_up else f": {type(error).__name__}: {error}"
            return f"The mail server (EMAIL_URL) did not take it{why}"
    return ""


def send_webhook(message: AlertMessage, values: SecretValues) -> str:
    """`values` are the secrets that its address names."""
    try:
        url = fill_url(message.first.address, values)
    except UnusableSecret as error:
        return str(error)
    headers = {"Content-Type": "application/json", "Idempotency-Key": message.key}
    body = json.dumps(message.as_json()).encode()
    return _masked(asyncio.run(_request("POST", url, conf.http_allow, headers, body)), url, values)


def ping(url: str) -> str:
    """The address is a setting, and no user's, so it may be anywhere."""
    return _masked(asyncio.run(_request("GET", url, _ANYWHERE)), url, {})


def _masked(error: str, url: str, values: Mapping[str, str]) -> str:
    """An error may quote the address, whose path is a credential."""
    return mask_secrets(error, {**values, "": url})


async def _request(
    method: str, url: str, allowed: Iterable[str], headers: Mapping[str, str] | None = None, data: Any = None
) -> str:
    from runs.executors.http import (
        http_client,  # aiohttp costs 15 MB, and many a scheduler never sends a thing
    )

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
    except Exception as error:  # Returned and not raised, so that the caller masks it.
        return f"It could not be sent: {type(error).__name__}: {error}"
