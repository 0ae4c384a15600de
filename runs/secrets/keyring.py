"""Encrypts secrets with AES-256-GCM. The team and name are authenticated, so rows cannot be swapped."""

import base64
import os
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from runs.conf import conf
from runs.secrets import encryption_keys
from runs.targets.placeholders import UnusableSecret

_FORMAT = "v1."
_NONCE_BYTES = 12


class Keyring:
    def __init__(self, setting: str | tuple[str, ...]) -> None:
        try:
            keys = encryption_keys.parse(setting)
            self.problem = "" if keys else "TICKBOOK_ENCRYPTION_KEYS is not set."
        except ValueError as error:  # A host project's runs that need no secret must still work.
            keys, self.problem = [], f"TICKBOOK_ENCRYPTION_KEYS: {error}"
        self._ciphers = {_derive(key, "id", 8).hex(): AESGCM(_derive(key, "cipher", 32)) for key in keys}
        self.ids = list(self._ciphers)  # newest first

    def encrypt(self, team_id: int, name: str, value: str) -> dict[str, str]:
        """Encrypt the value with the newest key, and return the fields to store."""
        nonce = os.urandom(_NONCE_BYTES)
        body = self._ciphers[self.ids[0]].encrypt(nonce, value.encode(), _associated_data(team_id, name))
        return {"key_id": self.ids[0], "sealed": _FORMAT + base64.b64encode(nonce + body).decode()}

    def decrypt(self, team_id: int, name: str, key_id: str, sealed: str) -> str:
        if key_id not in self._ciphers:
            key_missing = f"its key, with the fingerprint {key_id}, is not in TICKBOOK_ENCRYPTION_KEYS."
            raise UnusableSecret(name, f"cannot be decrypted here: {self.problem or key_missing}")
        try:
            raw = base64.b64decode(sealed.removeprefix(_FORMAT))
            nonce, body = raw[:_NONCE_BYTES], raw[_NONCE_BYTES:]
            return self._ciphers[key_id].decrypt(nonce, body, _associated_data(team_id, name)).decode()
        except (InvalidTag, ValueError):
            why = "cannot be decrypted: its row is damaged, or was moved. Set it again."
            raise UnusableSecret(name, why) from None


def current() -> Keyring:
    setting = conf.encryption_keys
    return _cached_keyring(setting if isinstance(setting, str) else tuple(setting or ()))


_cached_keyring = lru_cache(maxsize=1)(Keyring)


def _derive(key: str, purpose: str, length: int) -> bytes:
    info = f"tickbook secrets {purpose}".encode()
    return HKDF(SHA256(), length, salt=None, info=info).derive(key.encode(errors="surrogateescape"))


def _associated_data(team_id: int, name: str) -> bytes:
    return f"{team_id}/{name}".encode()
