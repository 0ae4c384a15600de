"""API tokens. Only a hash is stored. A token is 256 random bits, so a fast unsalted hash is enough."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from runs.access.callers import Caller
from runs.db import disk
from runs.errors import Forbidden, Invalid
from runs.formats.timestamps import rfc3339
from runs.models.token import Token

PREFIX = "tickbook_"  # Secret scanners recognize a token by this.
MAX_NAME_LENGTH = 100
_USED_AT_INTERVAL = timedelta(minutes=1)  # A busy token's row is not written on every request.


def create(caller: Caller, user: Any, name: str, expires_at: datetime | None = None) -> str:
    """Create a token for the user and return its text, which cannot be read again later."""
    if not caller.unrestricted and user != caller.user:
        raise Forbidden({"account": "Only a superuser can make a token for another account."})
    if not user.is_active:
        raise Invalid({"account": f"The account {user.get_username()} is inactive. Make it active first."})
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise Invalid({"name": f"Give from 1 to {MAX_NAME_LENGTH} printable characters."})
    if expires_at and expires_at <= caller.now:
        raise Invalid({"expires": "Give a time in the future."})
    text = PREFIX + secrets.token_hex(32)
    Token.objects.create(
        user=user,
        name=name,
        digest=_digest(text.encode()),
        start=text[: len(PREFIX) + 4],
        created_at=caller.now,
        expires_at=expires_at,
    )
    return text


def managed_by(caller: Caller) -> QuerySet[Token]:
    tokens = Token.objects.select_related("user")
    return tokens if caller.unrestricted else tokens.filter(user=caller.user)


def authenticate(text: bytes, now: datetime) -> Token:
    """Return the token with this text and record its use. Raise Forbidden if it is not valid."""
    try:
        token = Token.objects.select_related("user").get(digest=_digest(text))
    except Token.DoesNotExist:
        raise Forbidden({"detail": "Invalid token."}) from None
    if token.expires_at and token.expires_at <= now:
        raise Forbidden({"detail": f"This token expired at {rfc3339(token.expires_at)}."})
    if not token.user.is_active:
        raise Forbidden({"detail": "This token's account is inactive."})
    if not token.used_at or now - token.used_at >= _USED_AT_INTERVAL:
        with disk.skip_if_full():
            Token.objects.filter(pk=token.pk).update(used_at=now)
    return token


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()
