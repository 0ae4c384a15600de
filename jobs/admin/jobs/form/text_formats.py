"""How the job form writes headers, environment variables and JSON as text, and reads them back."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from django import forms


class MultilineField(forms.CharField):
    """Text with LF line breaks. Browsers send CRLF, which would break a shell script."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"required": False, "strip": False, **kwargs})

    def to_python(self, value: Any) -> str | None:
        text = super().to_python(value)
        return text and unix_newlines(text)


def unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json_text(text: str, empty: Any) -> Any:
    try:
        return json.loads(text) if text.strip() else empty
    except ValueError as error:
        raise forms.ValidationError(f"This is not JSON. {error}.") from None
    except RecursionError:
        raise forms.ValidationError("This is nested too deeply.") from None


def write_headers(headers: Mapping[str, str]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in headers.items())


def read_headers(text: str) -> dict[str, str]:
    return _unique([(name, value.strip(" \t")) for name, value in _pairs(text, ":", "Name: value")])


def write_env(env: Mapping[str, str]) -> str:
    return "\n".join(f"{_quote(name)}={_quote(value)}" for name, value in env.items())


def read_env(text: str) -> dict[str, str]:
    return _unique([(_unquote(name), _unquote(value)) for name, value in _pairs(text, "=", "NAME=value")])


def _pairs(text: str, separator: str, example: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        name, found, value = line.partition(separator)
        if found:
            yield name.strip(), value
        elif line.strip():
            raise forms.ValidationError(f"Write line {number} as {example}.")


def _unique(pairs: list[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs:
        if name in found:
            raise forms.ValidationError(f"{name} is given twice.")
        found[name] = value
    return found


def _quote(text: str) -> str:
    plain = text.isprintable() and text == text.strip() and not text.startswith('"')
    return text if plain else json.dumps(text, ensure_ascii=False)


def _unquote(text: str) -> str:
    text = text.strip()
    if not text.startswith('"'):
        return text
    try:
        return str(json.loads(text))
    except ValueError:
        raise forms.ValidationError(f"Write {text[:50]} without its quotes, or as one JSON string.") from None
