"""A target, laid out to be read."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from runs.formats.storable import compact_json

_LABELS = {
    "url": "URL",
    "stdin": "Standard input",
    "env": "Environment",
    "cwd": "Working directory",
    "user": "Runs as",
    "cron_env": "Variables of the cron",
    "args": "Arguments",
    "kwargs": "Keyword arguments",
}
_LONGEST_INDENTED = 100_000


def target_rows(target: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    """A label and a text for each field that is set."""
    return [
        (_LABELS.get(name, name.replace("_", " ").capitalize()), _text(name, value))
        for name, value in (target or {}).items()
        if name != "type" and value not in (None, "", [], {})
    ]


def pretty_json(value: Any) -> str:
    """Indented, unless that makes it too large to send back in a form."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return compact_json(value) if len(text) > _LONGEST_INDENTED else text


def _text(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if name == "command":
        return shlex.join(value)
    if separator := {"headers": ": ", "env": "="}.get(name):
        return "\n".join(map(separator.join, value.items()))
    return pretty_json(value)
