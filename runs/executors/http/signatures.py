"""Signs a request according to the Standard Webhooks specification."""

import base64
import hmac
import time
from collections.abc import Mapping
from contextlib import suppress

from runs.targets.placeholders import UnusableSecret

_PREFIX = "whsec_"


def signature_headers(name: str, values: Mapping[str, str], message_id: str, body: bytes) -> dict[str, str]:
    """Return the headers, with a signature for each key in the secret, so that keys can be rotated."""
    timestamp = int(time.time())
    signed = f"{message_id}.{timestamp}.".encode() + body
    digests = [hmac.digest(_decode_key(name, word), signed, "sha256") for word in values[name].split()]
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests),
    }


def _decode_key(name: str, word: str) -> bytes:
    encoded = word.removeprefix(_PREFIX).rstrip("=")
    if word.startswith(_PREFIX) and encoded:
        with suppress(ValueError):
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    raise UnusableSecret(
        name, f"is not a signing key: {_PREFIX} and then base64, with spaces between several."
    )
