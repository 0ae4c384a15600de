"""Put *** in place of the credentials that a target holds as plain text.

A placeholder such as `{{secret.NAME}}` only names a credential, and is always shown.
"""

from collections.abc import Callable, Mapping
from typing import Any

from runs.targets import credentials
from runs.targets.placeholders import PLACEHOLDER

HIDDEN = "***"
_SHORTEST_MASKED = 4  # Masking anything shorter would garble the output.
_PLAIN_FIELDS = ("type", "method", "signing_secret", "task", "cwd", "user")

_Replace = Callable[[str], str]


def redact_target(target: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the target with *** for each credential."""
    return _in_target(target, _hide)


def redact_text(text: str) -> str:
    """Return a URL or a command line with *** for each credential."""
    return _in_text(text, _hide)


def credentials_in(target: Mapping[str, Any]) -> list[str]:
    """Return each value that `redact_target` hides."""
    found: list[str] = []

    def note(value: str) -> str:
        found.append(value)
        return value

    _in_target(target, note)
    return found


def values_to_mask(target: Mapping[str, Any]) -> list[str]:
    """Return the target's own credentials that are to be masked in its output, as secrets are."""
    texts = (text for value in credentials_in(target) for text in PLACEHOLDER.split(value)[::2])
    return [text for text in texts if len(text.strip()) >= _SHORTEST_MASKED]


def _hide(value: str) -> str:
    return HIDDEN


def _in_target(target: Mapping[str, Any], replace: _Replace) -> dict[str, Any]:
    result = dict(target)
    for field, value in target.items():
        if not value or field in _PLAIN_FIELDS:
            continue
        if field == "command" and isinstance(value, list):
            # An option and its value are two words. No stored text has a NUL.
            result[field] = _in_text("\0".join(value), replace).split("\0")
        elif field in ("headers", "env"):
            result[field] = _in_json(value, replace, credentials.is_credential_name)
        else:
            result[field] = _in_json(value, replace, credentials.is_credential_field)
    return result


def _in_json(value: Any, replace: _Replace, is_credential: Callable[[str], bool]) -> Any:
    if isinstance(value, str):
        return _in_text(value, replace)
    if isinstance(value, list):
        return [_in_json(member, replace, is_credential) for member in value]
    if not isinstance(value, dict):
        return value
    return {
        name: replace(member)
        if isinstance(member, str) and is_credential(name) and credentials.is_literal(member)
        else _in_json(member, replace, is_credential)
        for name, member in value.items()
    }


def _in_text(text: str, replace: _Replace) -> str:
    if not credentials.may_contain_credentials(text):
        return text
    parts: list[str] = []
    copied = 0
    for start, stop in credentials.find_credentials(text):
        parts += text[copied:start], replace(text[start:stop])
        copied = stop
    return "".join([*parts, text[copied:]])
