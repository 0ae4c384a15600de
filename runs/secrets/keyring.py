"""Seals values with AES-256-GCM. The team and the name are authenticated, so no row can pass for another."""

import base64
import os
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from runs import encryption_keys
from runs.conf import conf
from runs.targets.placeholders import UnusableSecret

_FORMAT = "v1."
_NONCE_BYTES = 12


class Keyring:
    def __init__(self, given: str | tuple[str, ...]) -> None:
        try:
            keys = encryption_keys.parse(given)
            self.problem = "" if keys else "TICKBOOK_ENCRYPTION_KEYS is not set."
        except ValueError as error:  # Only in a host project. Runs that need no secret must go on.
            keys, self.problem = [], f"TICKBOOK_ENCRYPTION_KEYS: {error}"
        self._ciphers = {_derive(key, "id", 8).hex(): AESGCM(_derive(key, "cipher", 32)) for key in keys}
        self.ids = list(self._ciphers)  # newest first

    def seal(self, team_id: int, name: str, value: str) -> dict[str, str]:
        """The fields to store, under the newest key."""
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._ciphers[self.ids[0]].encrypt(nonce, value.encode(), _place(team_id, name))
        return {"key_id": self.ids[0], "sealed": _FORMAT + base64.b64encode(sealed).decode()}

    def open(self, team_id: int, name: str, key_id: str, sealed: str) -> str:
        if key_id not in self._ciphers:
            why = (
                self.problem or f"its key, with the fingerprint {key_id}, is not in TICKBOOK_ENCRYPTION_KEYS."
            )
            raise UnusableSecret(name, f"cannot be opened here: {why}")
        try:
            raw = base64.b64decode(sealed.removeprefix(_FORMAT))
            nonce, body = raw[:_NONCE_BYTES], raw[_NONCE_BYTES:]
            return self._ciphers[key_id].decrypt(nonce, body, _place(team_id, name)).decode()
        except (InvalidTag, ValueError):
            raise UnusableSecret(
                name, "cannot be opened: its row is damaged, or was moved. Set it again."
            ) from None


def current() -> Keyring:
    given = conf.encryption_keys
    return _keyring(given if isinstance(given, str) else tuple(given or ()))


_keyring = lru_cache(maxsize=1)(Keyring)


def _derive(key: str, purpose: str, length: int) -> bytes:
    info = f"tickbook secrets {purpose}".encode()
    return HKDF(SHA256(), length, salt=None, info=info).derive(key.encode(errors="surrogateescape"))


def _place(team_id: int, name: str) -> bytes:
    return f"{team_id}/{name}".encode()
