"""Encrypts a row with a key that only the browser can supply again."""

import base64

from cryptography.fernet import Fernet
from django.utils.crypto import salted_hmac


class RowCipher:
    """A row's id and its cipher, both derived from SECRET_KEY and a text that is never stored."""

    def __init__(self, source: str) -> None:
        derived = salted_hmac("tickbook.submissions.row", source, algorithm="sha512").digest()
        self.id = derived[:32].hex()
        self._cipher = Fernet(base64.urlsafe_b64encode(derived[32:]))

    def encrypt(self, text: str) -> str:
        return self._cipher.encrypt(text.encode()).decode()

    def decrypt(self, stored: str) -> str:
        return self._cipher.decrypt(stored).decode()
