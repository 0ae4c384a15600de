"""The parser's errors, in words that say what to change."""

import re

import yaml

from jobs.importers.errors import Problem
from runs.formats.storable import MAX_DEPTH

_FIELD = re.compile(r"[ \t-]*([\w.-]{1,100}):(?:\s|$)")
_FIELD_IN_BRACES = re.compile(r".*[{,] *([\w.-]{1,100}): ")
_SPECIAL_START = re.compile(r"(?:^\s*|[:,-] +|\[)(?:\*(?![\w-]+\s*(?:$|[],}]))|[@`%]|\{\{)")


def explain(error: yaml.MarkedYAMLError, text: str) -> Problem:
    what = " ".join(filter(None, (error.problem, error.context)))
    # The parser notices these only further on, at the end of the file if need be.
    left_open = "quoted scalar" in what or "simple key" in what or "a flow" in what
    mark = (left_open and error.context_mark) or error.problem_mark
    lines = text.split("\n")
    index = min(mark.line if mark else 0, len(lines) - 1)
    # A colon before a no-break space ends no name, so the text runs on to the next field.
    above = next((at for at in reversed(range(index)) if lines[at].strip()), index)
    index = above if "mapping values" in what and ":\xa0" in lines[above] else index
    line, column = lines[index], mark.column if mark else 0
    field = _FIELD_IN_BRACES.match(line[:column]) or _FIELD.match(line)
    return Problem(index + 1, field[1] if field else "", f"{_advice(line, what)} (YAML: {what}.)")


def _advice(line: str, what: str) -> str:
    if re.match(r"[ -]*\t", line):
        return "Indent with spaces, not tabs."
    if "\xa0" in line:
        return "This line has a no-break space (U+00A0). Type a plain one."
    if line.startswith("```"):
        return "Remove Markdown's fence."
    if "nesting depth" in what:
        return f"This is nested more than {MAX_DEPTH} levels deep."
    if "escape" in what or "hexdecimal" in what:
        return "In double quotes a backslash begins an escape. Double it, or use single quotes."
    if "quoted scalar" in what:
        return "This quote is never closed."
    if special := _SPECIAL_START.search(line):
        char = "{{" if special[0].endswith("{{") else special[0][-1]
        return f"Put the value in quotes: YAML gives {char} at its start a meaning of its own."
    if "mapping values" in what:
        return "Check the indentation, and put a value that contains ': ' in quotes."
    if "simple key" in what:
        return "Write a field as `name: value`, with a space after the colon."
    if "a flow" in what:
        return "Close the bracket, and inside it put values that contain , [ ] { } or ? in quotes."
    return "Check the indentation, and that a value which begins with a quote or a bracket ends with it."
