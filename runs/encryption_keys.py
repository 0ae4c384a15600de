"""The form of TICKBOOK_ENCRYPTION_KEYS. A project's settings may import this."""

import secrets
from collections.abc import Iterable

SHORTEST = 32


def generate() -> str:
    return secrets.token_hex(32)


def parse(given: str | Iterable[str] | None) -> list[str]:
    """The keys, newest first. The error quotes none of them."""
    keys = (given if isinstance(given, str) else " ".join(given or ())).replace(",", " ").split()
    for place, key in enumerate(keys, 1):
        if len(key) < SHORTEST:
            raise ValueError(
                f"key {place} has fewer than {SHORTEST} characters. Make one with `openssl rand -hex 32`."
            )
    return keys
