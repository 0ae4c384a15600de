"""What a scalar means. Where a field holds text, `no`, `12:30` and `0755` arrive as they are written.

In a number's field, a body and a task's arguments, the spellings of JSON count, and one on which YAML's
versions disagree is refused.
"""

import re
from typing import Any

from rest_framework.serializers import FloatField, IntegerField

from jobs.definitions import DefinitionSerializer
from jobs.importers.errors import Problem
from jobs.importers.yaml_files.parser import Node
from jobs.schedules.errors import quoted
from runs.formats.storable import MAX_DIGITS

_NUMBERS = {
    name
    for name, field in DefinitionSerializer().fields.items()
    if isinstance(field, IntegerField | FloatField)
}
_ANY_TYPE = {"target.body", "target.args", "target.kwargs"}
_ALL_TEXT = {"target.env", "target.headers", "target.command"}

_NULLS = {"", "~", "null", "Null", "NULL"}
_WORDS = {
    **dict.fromkeys(_NULLS),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(rf"-?(?:0|[1-9][0-9]{{0,{MAX_DIGITS}}})")
_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE][-+][0-9]+)")
_MAYBE_TRUTH = re.compile("yes|no|on|off", re.IGNORECASE)
_MAYBE_NUMBER = re.compile(
    r"[-+]?(?:0[xob][0-9a-f_]+|\.inf|\.nan|(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9][0-9_]*)(?:e[-+]?[0-9]+)?)",
    re.IGNORECASE,
)


def value_of(node: Node, problems: list[Problem], path: str = "", within: str = "") -> Any:
    """`within` is the field of _ANY_TYPE or _ALL_TEXT that the node is part of."""
    within = within or (path if path in _ANY_TYPE or path in _ALL_TEXT else "")
    above = path and f"{path}."
    if isinstance(node.value, dict):
        return {key: value_of(item, problems, above + key, within) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [value_of(item, problems, f"{above}{at}", within) for at, item in enumerate(node.value)]
    text = node.value
    if not node.plain or (within in _ALL_TEXT and path != within):
        return text
    if within not in _ANY_TYPE and path not in _NUMBERS:
        return None if text in _NULLS else text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    if path in _NUMBERS:
        or_null = " or null" if path == "timeout_seconds" else ""
        problems.append(
            Problem(node.line, path, f"Give a plain number such as 90{or_null}, not {quoted(text)}.")
        )
    elif needs_quotes(text):
        other = "true or false" if _MAYBE_TRUTH.fullmatch(text) else "the number as JSON does"
        message = f"YAML reads {quoted(text)} in more than one way. Put it in quotes, or write {other}."
        problems.append(Problem(node.line, path[:200], message))
    return text


def needs_quotes(text: str) -> bool:
    return bool(text in _WORDS or _MAYBE_TRUTH.fullmatch(text) or _MAYBE_NUMBER.fullmatch(text))
