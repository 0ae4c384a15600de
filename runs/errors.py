"""Why an operation was refused. The API, the admin and the commands each show these in their own way."""

from collections.abc import Iterator, Mapping
from typing import Any


class Refused(Exception):
    """`errors` maps a field to a list of messages, or to the same again for a nested field."""

    def __init__(self, errors: Mapping[str, Any]) -> None:
        self.errors = {field: [value] if isinstance(value, str) else value for field, value in errors.items()}
        super().__init__(" ".join(f"{field}: {message}" for field, message in self.flat()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.errors,), vars(self)

    def flat(self) -> list[tuple[str, str]]:
        """Return each message with the dotted path of its field, such as `target.url`."""
        return list(_flatten(self.errors, ""))


class Invalid(Refused):
    """The input is wrong."""


class Forbidden(Refused):
    """The caller lacks a permission."""


class Conflict(Refused):
    """The input is valid, but conflicts with what is stored. `facts` give a program the details."""

    def __init__(self, errors: Mapping[str, Any], **facts: object) -> None:
        super().__init__(errors)
        self.facts = facts


def _flatten(errors: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(errors, Mapping):
        for field, nested in errors.items():
            yield from _flatten(nested, f"{path}.{field}" if path else str(field))
    elif isinstance(errors, list):
        for nested in errors:
            yield from _flatten(nested, path)
    else:
        yield path, str(errors)
