"""Hides secrets in what a target gave back, in the spellings in which programs repeat them."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote, urlsplit

HIDDEN = b"***"
_SHORTEST_PART = 8  # A shorter piece of a value gives little away, and would be found all over.
_MOST_LINES = 500  # Each costs a search of the output, on the event loop.
_PERCENT = re.compile("%[0-9A-F]{2}")
_SIGNING_KEY = re.compile(r"whsec_([A-Za-z0-9+/=]+)")
_QUOTE_IN_SHELL = (r"'\''", "'\"'\"'")
_BASE64_WIDTHS = (64, 76)  # of the lines that `openssl base64` and `base64` print
_HTML_IN_JSON = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


class Mask:
    def __init__(self, values: Iterable[str]) -> None:
        values = set(values)
        self._forms = {form for value in values for form in _forms(value) if form}
        lines = {line for value in values for line in _lines(value) if len(line) >= _SHORTEST_PART}
        self._forms |= {line.encode() for line in sorted(sorted(lines), key=len)[-_MOST_LINES:]}
        self.reach = max(map(len, self._forms), default=0)

    def apply(self, data: bytes, start: int = 0, stop: int | None = None) -> bytes:
        """`data[start:stop]`, masked. The bytes around it show whether a value lies across a cut."""
        stop = len(data) if stop is None else stop
        pieces: list[bytes] = []
        for begins, ends in sorted(self._spans(data)):
            if ends > start and begins < stop:
                if begins > start or not pieces:  # values that touch or overlap are hidden as one
                    pieces += data[start:begins], HIDDEN
                start = ends
        return b"".join([*pieces, data[start:stop]])

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        for form in self._forms:
            at = data.find(form)
            while at >= 0:
                yield at, at + len(form)
                at = data.find(form, at + len(form))
            # The output of a target that was stopped may break off within a value.
            at = data.find(form[:_SHORTEST_PART], max(0, len(data) - len(form) + 1))
            while at >= 0 and not form.startswith(memoryview(data)[at:]):
                at = data.find(form[:_SHORTEST_PART], at + 1)
            if at >= 0:
                yield at, len(data)


def mask(text: str, values: Mapping[str, str]) -> str:
    if not (text and values):
        return text
    return Mask(values.values()).apply(text.encode(errors="replace")).decode(errors="replace")


def _forms(value: str) -> Iterator[bytes]:
    for whole in {value, value.strip(), *_parts_of_url(value.strip())}:
        for text in {whole, whole.encode().decode("latin-1")}:  # Most servers read a header as Latin-1.
            yield from (spelling.encode() for spelling in _spellings(text))
            yield from _in_base64(text.encode())
        with suppress(UnicodeEncodeError):  # as some clients send Basic authentication
            yield from _in_base64(whole.encode("latin-1"))


def _lines(value: str) -> list[str]:
    return [*map(str.strip, value.splitlines()), *_SIGNING_KEY.findall(value)]


def _parts_of_url(value: str) -> list[str]:
    """A server never sees a URL whole, so it repeats only these."""
    try:
        url = urlsplit(value)
    except ValueError:
        return []
    if not (url.scheme and url.netloc):
        return []
    credential = url.password or url.username or ""
    parts = [url.path, url.query] if url.scheme in ("http", "https") else []
    parts += [credential, unquote(credential), unquote(url.netloc.rpartition("@")[0])]
    return [part for part in parts if len(part) >= _SHORTEST_PART]


def _spellings(value: str) -> Iterator[str]:
    yield value
    if value.isascii() and value.replace("-", "").replace("_", "").isalnum():
        return
    for encoded in {quote(value), quote(value, safe=""), quote(value, safe="!'()*"), quote_plus(value)}:
        yield encoded
        yield _PERCENT.sub(lambda found: found[0].lower(), encoded)
    for escaped in {json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}:
        yield escaped
        yield escaped.replace("/", "\\/")
        yield escaped.translate(_HTML_IN_JSON)
        yield json.dumps(escaped)[1:-1]  # a JSON body, quoted in a JSON answer
    yield html.escape(value)
    yield from (value.replace("'", quoted) for quoted in _QUOTE_IN_SHELL)
    yield repr(value)[1:-1]
    yield repr(value.encode())[2:-1]


def _in_base64(value: bytes) -> Iterator[bytes]:
    """Within a longer text, such as `user:password`, a value is encoded in one of three ways."""
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + value)
        first = (before * 4 + 2) // 3  # characters that depend on the neighbours are left off
        for form in (encoded[first:], encoded[first : (before + len(value)) * 4 // 3]):
            if len(form) >= _SHORTEST_PART // 2:
                yield form
                yield from (_in_lines(form, width) for width in _BASE64_WIDTHS if not before)


def _in_lines(data: bytes, width: int) -> bytes:
    return b"\n".join(data[at : at + width] for at in range(0, len(data), width))
