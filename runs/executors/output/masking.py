"""Hide secrets in what a target gave back, however they are escaped and wherever they are cut off.

The output is decoded (see runs.executors.output.decoders), and every 8 bytes in a row that it shares with a secret are
hidden. A shorter secret is hidden where it appears whole.
"""

import base64
import re
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain, compress, count
from typing import Literal
from urllib.parse import urlsplit

from runs.executors.output import decoders
from runs.executors.output.decoders import Span, Text

HIDDEN = b"***"
# How far beyond a cut to look for the rest of a piece: 8 bytes, each escaped to up to 128.
REACH = 1024

_PIECE = 8  # A shorter piece of a secret gives little away, and would be found all over.
_SHORTEST_IN_BASE64 = 3  # Anything shorter turns up by chance in text that is not base64.
_SHORTEST_PASSWORD = 4  # within a longer secret
_WITH_SCHEME = re.compile(r"(bearer|basic|token|bot|apikey) +(\S+)", re.IGNORECASE)
_PLUS_AS_SPACE = bytes.maketrans(b"+", b" ")  # Forms write a space as a plus.


class SecretMask:
    """It does no work until there is text to mask."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = {value.strip() for value in values} - {""}

    def apply(self, data: bytes, start: int = 0, stop: int | None = None) -> bytes:
        """Return `data[start:stop]`, masked. The bytes around it show whether a secret lies across a cut."""
        stop = len(data) if stop is None else stop
        first = max(0, start - REACH)
        data, start, stop = data[first : stop + REACH], start - first, stop - first
        shown: list[bytes] = []
        for begins, ends in sorted(self._search.spans(data)) if data else ():
            if ends > start and begins < stop:
                if begins > start or not shown:  # spans that touch or overlap are hidden as one
                    shown += data[start:begins], HIDDEN
                start = ends
        return b"".join([*shown, data[start:stop]])

    @cached_property
    def _search(self) -> "_Search":
        return _Search(self._values)


def mask_secrets(text: str, values: Mapping[str, str]) -> str:
    """Return the text with the secrets hidden."""
    if not (text and values):
        return text
    return SecretMask(values.values()).apply(text.encode(errors="replace")).decode(errors="replace")


class _Search:
    """What to look for, decoded in the same way as the text that it is looked for in."""

    def __init__(self, values: set[str]) -> None:
        self._literals = [value.encode() for value in values]
        self._quote_first = any(literal[0] in decoders.QUOTES for literal in self._literals)
        self._quote_last = any(literal[-1] in decoders.QUOTES for literal in self._literals)
        parts = {part for value in values for part in _secret_parts(value)}
        forms = {form for part in parts for form in _forms(part)}
        self._wholes = {form for form in forms if len(form) < _PIECE}
        self._wholes |= {form for value in values - parts for form in _forms(value)}
        joined = b"\n".join(forms)  # No decoded text has a line break, so no match spans two forms.
        self._pieces = {piece for offset in range(_PIECE) for piece in _numbers(joined, offset, "Q")}
        self._halves = {half for offset in range(_PIECE // 2) for half in _numbers(joined, offset, "I")}

    def spans(self, data: bytes) -> Iterator[Span]:
        """Yield the spans of `data` to hide, in no order."""
        for literal in self._literals:
            yield from _occurrences(literal, data)
        plain = decoders.unescapings(Text(data))
        for text in plain:
            yield from self._in_text(text, 1)
        for text in decoders.base64_decodings(plain[-1]):
            yield from self._in_text(text, _SHORTEST_IN_BASE64)

    def _in_text(self, text: decoders.Unquoted, shortest: int) -> Iterator[Span]:
        data = text.data.translate(_PLUS_AS_SPACE)
        wholes = (_occurrences(whole, data) for whole in self._wholes if len(whole) >= shortest)
        for start, stop in chain(self._shared_runs(data), *wholes):
            yield text.original_with_quotes(start, stop, before=self._quote_first, after=self._quote_last)

    def _shared_runs(self, data: bytes) -> Iterator[Span]:
        """Yield the runs of overlapping pieces that `data` shares with the secrets."""
        # Each piece covers four bytes at a multiple of four. Testing only those, in C, rules out most text.
        candidates = compress(count(0, 4), map(self._halves.__contains__, _numbers(data, 0, "I")))
        start = stop = 0
        for candidate in candidates:
            for at in range(max(candidate - 3, 0), min(candidate, len(data) - _PIECE) + 1):
                if int.from_bytes(data[at : at + _PIECE], sys.byteorder) in self._pieces:
                    if at > stop:
                        if stop:
                            yield start, stop
                        start = at
                    stop = at + _PIECE
        if stop:
            yield start, stop


def _numbers(data: bytes, offset: int, size: Literal["I", "Q"]) -> memoryview:
    """Return the data from an offset as numbers of 4 ("I") or 8 ("Q") bytes, which are quick to compare."""
    view = memoryview(data)[offset:]
    return view[: len(view) - len(view) % struct.calcsize(size)].cast(size)


def _occurrences(wanted: bytes, data: bytes) -> Iterator[Span]:
    stop = 0
    while (start := data.find(wanted, stop)) >= 0:
        yield start, (stop := start + len(wanted))


def _secret_parts(value: str) -> list[str]:
    """Return what is secret in a value: not a scheme such as `Bearer`, nor a URL's scheme and host."""
    if credentials := _WITH_SCHEME.fullmatch(value):
        scheme, token = credentials.groups()
        return [token, *(_basic_password(token) if scheme.lower() == "basic" else [])]
    try:
        url = urlsplit(value)
    except ValueError:
        return [value]
    # An @ after the host may mean a password that was not percent-encoded, so the parts are uncertain.
    if not (url.scheme and url.netloc) or len(value.split()) > 1 or "@" in value.partition(url.netloc)[2]:
        return [value]
    path = url.path if url.scheme in ("http", "https") else ""
    token = "" if url.password else url.username or ""
    parts = [part for part in (path, url.query, url.fragment, token) if len(part) >= _PIECE]
    return [*parts, url.password] if url.password and len(url.password) >= _SHORTEST_PASSWORD else parts


def _basic_password(token: str) -> list[str]:
    with suppress(ValueError):
        user, _, password = base64.b64decode(token).decode().partition(":")
        if len(secret := password or user) >= _SHORTEST_PASSWORD:
            return [secret]
    return []


def _forms(value: str) -> set[bytes]:
    """Return what the value looks like in a decoded text."""
    texts = decoders.unescapings(Text(value.encode()))
    if not value.isascii():
        # Most servers read a header as Latin-1. Python's \xe9 is Latin-1 too, where a shell's is UTF-8.
        misread = value.encode().decode("latin-1")
        spellings = {misread, repr(misread)[1:-1], repr(value)[1:-1], ascii(value)[1:-1]}
        texts += [decoders.unescapings(Text(spelling.encode()))[-1] for spelling in spellings]
    return {text.data.translate(_PLUS_AS_SPACE) for text in texts} - {b""}
