"""Formats a target's fields for the pages of jobs and runs."""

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
    "cron_env": "Crontab variables",
    "args": "Arguments",
    "kwargs": "Keyword arguments",
}
_MAX_INDENTED_LENGTH = 100_000


def target_rows(target: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    return [
        (_LABELS.get(name, name.replace("_", " ").capitalize()), _text(name, value))
        for name, value in (target or {}).items()
        if name != "type" and value not in (None, "", [], {})
    ]


def pretty_json(value: Any) -> str:
    """Return indented JSON, or compact JSON if indenting makes it too large to send back in a form."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return compact_json(value) if len(text) > _MAX_INDENTED_LENGTH else text


def _text(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if name == "command":
        return shlex.join(value)
    if separator := {"headers": ": ", "env": "="}.get(name):
        return "\n".join(map(separator.join, value.items()))
    return pretty_json(value)
