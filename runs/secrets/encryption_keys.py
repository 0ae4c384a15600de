"""Generates and parses TICKBOOK_ENCRYPTION_KEYS. The settings import this, so it must not import models."""

import secrets
from collections.abc import Iterable

MIN_LENGTH = 32


def generate() -> str:
    return secrets.token_hex(32)


def parse(setting: str | Iterable[str] | None) -> list[str]:
    """Return the keys, newest first. Raise a ValueError that quotes none of them."""
    keys = (setting if isinstance(setting, str) else " ".join(setting or ())).replace(",", " ").split()
    for position, key in enumerate(keys, 1):
        if len(key) < MIN_LENGTH:
            advice = "Make one with `openssl rand -hex 32`."
            raise ValueError(f"key {position} has fewer than {MIN_LENGTH} characters. {advice}")
    return keys
