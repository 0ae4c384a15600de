"""Check the TICKBOOK_ settings. In a host project they are Python values that nothing has validated."""

from ipaddress import ip_network
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error

from runs.conf import SETTINGS
from runs.secrets import encryption_keys


def check_settings(**_: Any) -> list[CheckMessage]:
    errors: list[CheckMessage] = [
        Error(f"{name} must be {expected}", id="tickbook.E009")
        for name, setting in SETTINGS.items()
        if (expected := _unmet_requirement(name, getattr(settings, name, setting.default)))
    ]
    if not settings.USE_TZ:
        hint = "Set USE_TZ = True. TIME_ZONE may be anything."
        errors.append(Error("Tickbook needs aware datetimes.", hint=hint, id="tickbook.E002"))
    return errors


def _unmet_requirement(name: str, value: Any) -> str | None:
    """Return what the value must be, or None if it is valid."""
    setting = SETTINGS[name]
    match setting.default:
        case int() | float():
            if not (type(value) in (int, float) and setting.minimum <= value <= setting.maximum):
                return f"a number from {setting.minimum} to {setting.maximum:,}."
        case str() if not isinstance(value, str):
            return "a string."
        case dict() if not (isinstance(value, dict) and all(map(_is_string_list, value.values()))):
            return "a dict, with a list of strings for each team."
        case list():
            return _unmet_item_requirement(name, value) if _is_string_list(value) else "a list of strings."
    return None


def _unmet_item_requirement(name: str, items: list[str]) -> str | None:
    if name == "TICKBOOK_HTTP_ALLOW":
        try:
            for network in items:
                ip_network(network)  # This is strict, because 10.1.2.3/8 would allow more than it seems to.
        except ValueError as error:
            return f"a list of networks such as 10.0.0.0/8: {error}."
    if name == "TICKBOOK_ENCRYPTION_KEYS":
        try:
            encryption_keys.parse(items)
        except ValueError as error:
            return f"a list of keys: {error}"
    return None


def _is_string_list(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
