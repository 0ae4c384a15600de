"""YAML's structure, with the line of each value. Scalars stay text: only their field knows their type.

It is built from the parser's events, because PyYAML's own composer lets a key be repeated, and has no limit
on depth or on what aliases expand to.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from jobs.importers.errors import InvalidFile, Problem
from jobs.importers.file_text import UNDECODED, why_undecoded
from jobs.importers.progress import ProgressCallback, silent
from jobs.importers.yaml_files import syntax_errors
from jobs.schedules.errors import quoted
from runs.formats.storable import MAX_DEPTH

DEEPEST = MAX_DEPTH + 10  # a target's JSON, and the levels above it
GROWTH, ALLOWANCE = 50, 2_000_000  # aliases may add this many times the file's length, and this much more

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FORBIDDEN = re.compile("[\x01-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_TAGS = {None, *(f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map"))}


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int  # of its key, if it has one
    plain: bool = False  # a scalar with no quotes
    size: int = 1  # about its length in characters, with aliases expanded
    height: int = 0

    def line_of(self, path: str) -> int:
        """The line of a dotted path such as `target.url`, or of as much of it as there is."""
        node = self
        for part in path.split("."):
            if isinstance(node.value, dict) and part in node.value:
                node = node.value[part]
            elif isinstance(node.value, list) and part.isdecimal() and int(part) < len(node.value):
                node = node.value[int(part)]
            else:
                break
        return node.line


def read(text: str, problems: list[Problem], progress: ProgressCallback = silent) -> list[Node]:
    """Each document. A mistake that can be read past goes in `problems`; any other raises Wrong."""
    if found := UNDECODED.search(text) or _FORBIDDEN.search(text):
        why = (
            why_undecoded(found[0])
            or f'Write U+{ord(found[0]):04X} as "\\u{ord(found[0]):04X}", or remove it.'
        )
        raise InvalidFile.at(text.count("\n", 0, found.start()) + 1, why)
    try:
        return list(_Composer(text, problems, progress).documents())
    except yaml.MarkedYAMLError as error:
        raise InvalidFile(*problems, syntax_errors.explain(error, text)) from None
    except InvalidFile as wrong:
        raise InvalidFile(*problems, *wrong.problems) from None


class _Composer:
    def __init__(self, text: str, problems: list[Problem], progress: ProgressCallback) -> None:
        self._next = _Loader(text).get_event
        self._problems, self._progress = problems, progress
        self._lines, self._told = text.count("\n"), 0
        self._room = GROWTH * len(text) + ALLOWANCE
        self._anchors: dict[str, Node] = {}

    def documents(self) -> Iterator[Node]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, 0)
        self._progress("Reading lines", self._lines, self._lines)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line, depth)
        if event.tag not in _TAGS:
            self._problems.append(Problem(line, "", "YAML reads a ! as a tag. Put the value in quotes."))
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, line, not (event.style or event.tag), len(event.value) + 1)
        else:
            _check_depth(depth, line)
            node = self._collection(event, line, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = replace(node)
        return node

    def _alias(self, anchor: str, line: int, depth: int) -> Node:
        if (node := self._anchors.get(anchor)) is None:
            message = f"YAML reads {quoted('*' + anchor)} as an alias, and no such anchor is complete above."
            raise InvalidFile.at(line, f"{message} If it is text, put it in quotes.")
        _check_depth(depth + node.height, line)
        self._room -= node.size
        if self._room < 0:
            raise InvalidFile.at(
                line, f"Aliases make this file more than {GROWTH} times as large. Use fewer."
            )
        return replace(node, line=line)

    def _collection(self, start: Any, line: int, depth: int) -> Node:
        if self._told + 1000 <= line < self._lines:
            self._progress("Reading lines", line, self._lines)
            self._told = line
        items = []
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            items.append(self._node(event, depth))
        value = items if isinstance(start, yaml.SequenceStartEvent) else self._mapping(items)
        height = 1 + max((item.height for item in items), default=0)
        return Node(value, line, size=1 + sum(item.size for item in items), height=height)

    def _mapping(self, items: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(items[::2], items[1::2], strict=True):
            node.line = key.line
            if not isinstance(key.value, str):
                message = "YAML reads {{...}} as a mapping inside a mapping. Put the value in quotes."
                self._problems.append(Problem(key.line, "", message))
            elif key.value == "<<" and key.plain:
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


def _check_depth(depth: int, line: int) -> None:
    if depth > DEEPEST:
        raise InvalidFile.at(line, f"This is nested more than {MAX_DEPTH} levels deep.")
