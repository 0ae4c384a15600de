"""Parse YAML into a tree that has each value's line. Scalars stay text until their field is known.

The tree is built from PyYAML's events. Its own composer allows a repeated key, and limits neither depth nor
the size to which aliases expand.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from jobs.importers.file_text import line_number, reject_invalid_bytes
from jobs.importers.parsed_file import InvalidFile, Problem
from jobs.importers.progress import BATCH_SIZE, ProgressCallback
from jobs.schedules.errors import short_repr
from runs.formats.storable import MAX_DEPTH

_MAX_FILE_DEPTH = MAX_DEPTH + 10  # This allows for the levels above a target's JSON.
# Aliases may add this many times the file's length, plus this many characters.
_MAX_ALIAS_GROWTH, _ALIAS_ALLOWANCE = 50, 2_000_000

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FORBIDDEN_CHARACTER = re.compile("[\x01-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_ALLOWED_TAGS = {None, *(f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map"))}
_TOO_DEEP = f"This is nested more than {MAX_DEPTH} levels deep."
_FIELD = re.compile(r"[ \t-]*([\w.-]{1,100}):(?:\s|$)")
_FIELD_IN_BRACES = re.compile(r".*[{,] *([\w.-]{1,100}): ")
_SPECIAL_START = re.compile(r"(?:^\s*|[:,-] +|\[)(?:\*(?![\w-]+\s*(?:$|[],}]))|[@`%]|\{\{)")


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int  # For a value in a mapping, this is the line of its key.
    unquoted: bool = False
    size: int = 1  # Its rough length in characters, with aliases expanded.
    height: int = 0  # The levels of nesting in it.

    def line_of(self, path: str) -> int:
        """Return the line of a dotted path such as `target.url`, or of the part of the path that exists."""
        node = self
        for part in path.split("."):
            if isinstance(node.value, dict) and part in node.value:
                node = node.value[part]
            elif isinstance(node.value, list) and part.isdecimal() and int(part) < len(node.value):
                node = node.value[int(part)]
            else:
                break
        return node.line


def parse_documents(text: str, problems: list[Problem], progress: ProgressCallback) -> list[Node]:
    """Return each document's root. A fatal error raises InvalidFile; others go in `problems`."""
    reject_invalid_bytes(text)
    if found := _FORBIDDEN_CHARACTER.search(text):
        code = f"{ord(found[0]):04X}"
        raise InvalidFile.at(line_number(text, found.start()), f'Write U+{code} as "\\u{code}" or remove it.')
    try:
        return list(_TreeBuilder(text, problems, progress).documents())
    except yaml.MarkedYAMLError as error:
        raise InvalidFile(*problems, _explain_syntax_error(error, text)) from None
    except InvalidFile as error:
        raise InvalidFile(*problems, *error.problems) from None


class _TreeBuilder:
    def __init__(self, text: str, problems: list[Problem], progress: ProgressCallback) -> None:
        self._next_event = _Loader(text).get_event
        self._problems, self._progress = problems, progress
        self._line_count, self._reported_line = text.count("\n"), 0
        self._alias_budget = _MAX_ALIAS_GROWTH * len(text) + _ALIAS_ALLOWANCE
        self._anchors: dict[str, Node] = {}

    def documents(self) -> Iterator[Node]:
        while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, 0)
        self._progress("Reading lines", self._line_count, self._line_count)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line, depth)
        if event.tag not in _ALLOWED_TAGS:
            self._problems.append(Problem(line, "", "YAML reads a ! as a tag. Put the value in quotes."))
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, line, not (event.style or event.tag), len(event.value) + 1)
        else:
            node = self._collection(event, line, depth)
        if event.anchor:
            self._anchors[event.anchor] = replace(node)
        return node

    def _alias(self, anchor: str, line: int, depth: int) -> Node:
        if (node := self._anchors.get(anchor)) is None:
            alias = short_repr(f"*{anchor}")
            message = f"YAML reads {alias} as an alias, but no such anchor is defined above."
            raise InvalidFile.at(line, f"{message} If it is text, put it in quotes.")
        if depth + node.height > _MAX_FILE_DEPTH:
            raise InvalidFile.at(line, _TOO_DEEP)
        self._alias_budget -= node.size
        if self._alias_budget < 0:
            raise InvalidFile.at(line, f"Aliases make this file over {_MAX_ALIAS_GROWTH} times as large.")
        return replace(node, line=line)

    def _collection(self, start_event: Any, line: int, depth: int) -> Node:
        if depth > _MAX_FILE_DEPTH:
            raise InvalidFile.at(line, _TOO_DEEP)
        if self._reported_line + BATCH_SIZE <= line < self._line_count:
            self._progress("Reading lines", line, self._line_count)
            self._reported_line = line
        items = []
        while not isinstance(event := self._next_event(), yaml.CollectionEndEvent):
            items.append(self._node(event, depth + 1))
        value = items if isinstance(start_event, yaml.SequenceStartEvent) else self._mapping(items)
        height = 1 + max((item.height for item in items), default=0)
        return Node(value, line, size=1 + sum(item.size for item in items), height=height)

    def _mapping(self, keys_and_values: list[Node]) -> dict[str, Node]:
        """Return a mapping with its `<<` merges applied. Its own keys win, then those merged first."""
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
            node.line = key.line
            if not isinstance(key.value, str):
                message = "YAML reads {{...}} as a mapping inside a mapping. Put the value in quotes."
                self._problems.append(Problem(key.line, "", message))
            elif key.value == "<<" and key.unquoted:
                for source in node.value if isinstance(node.value, list) else [node]:
                    if isinstance(source.value, dict):
                        merged |= {name: value for name, value in source.value.items() if name not in merged}
                    else:
                        self._problems.append(Problem(key.line, "<<", "Only mappings can be merged."))
            elif key.value in own:
                message = f"This is given twice: line {own[key.value].line} has it too. Is a '- ' missing?"
                self._problems.append(Problem(key.line, key.value[:100], message))
            else:
                own[key.value] = node
        return merged | own


def _explain_syntax_error(error: yaml.MarkedYAMLError, text: str) -> Problem:
    reason = " ".join(filter(None, (error.problem, error.context)))
    # PyYAML notices these errors late, often at the end of the file. The context mark is where they begin.
    left_open = "quoted scalar" in reason or "simple key" in reason or "a flow" in reason
    mark = (left_open and error.context_mark) or error.problem_mark
    lines = text.split("\n")
    index = min(mark.line if mark else 0, len(lines) - 1)
    # A colon before a no-break space does not end a key, so PyYAML reports the next line.
    above = next((at for at in reversed(range(index)) if lines[at].strip()), index)
    index = above if "mapping values" in reason and ":\xa0" in lines[above] else index
    line, column = lines[index], mark.column if mark else 0
    field = _FIELD_IN_BRACES.match(line[:column]) or _FIELD.match(line)
    return Problem(index + 1, field[1] if field else "", f"{_advice(line, reason)} (YAML: {reason}.)")


def _advice(line: str, reason: str) -> str:
    if re.match(r"[ -]*\t", line):
        return "Indent with spaces, not tabs."
    if "\xa0" in line:
        return "This line has a no-break space (U+00A0). Type a plain one."
    if line.startswith("```"):
        return "Remove the Markdown code fence."
    if "nesting depth" in reason:
        return _TOO_DEEP
    if "escape" in reason or "hexdecimal" in reason:
        return "In double quotes a backslash begins an escape. Double it, or use single quotes."
    if "quoted scalar" in reason:
        return "This quote is never closed."
    if special := _SPECIAL_START.search(line):
        char = "{{" if special[0].endswith("{{") else special[0][-1]
        return f"Put the value in quotes: YAML gives {char} a special meaning at the start of a value."
    if "mapping values" in reason:
        return "Check the indentation, and put a value that contains ': ' in quotes."
    if "simple key" in reason:
        return "Write a field as `name: value`, with a space after the colon."
    if "a flow" in reason:
        return "Close the bracket, and inside it put values that contain , [ ] { } or ? in quotes."
    return "Check the indentation, and that a value which begins with a quote or a bracket ends with it."
