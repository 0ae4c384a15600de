"""From a file's bytes to its text."""

import codecs
import re

from jobs.importers.errors import InvalidFile

UNDECODED = re.compile("[\udc80-\udcff]")

_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "UTF-32"),  # first, since one begins as UTF-16's does
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "UTF-16"),
)
# Files that were joined together have a mark at the start of each.
_MARK = re.compile("^\ufeff+", re.MULTILINE)


def decode(data: bytes) -> str:
    """Lines end in LF. A byte that is not UTF-8 stays, as a surrogate that UNDECODED finds."""
    encoding = next((name for marks, name in _MARKS if data.startswith(marks)), None)
    try:
        text = data.decode(encoding) if encoding else data.decode(errors="surrogateescape")
    except UnicodeDecodeError:
        raise InvalidFile.at(0, f"It begins as {encoding} does, but is not. Save it as UTF-8.") from None
    if "\0" in text:
        message = "This has a NUL byte, so it is binary, or UTF-16 with no byte order mark. Give UTF-8 text."
        raise InvalidFile.at(text.count("\n", 0, text.index("\0")) + 1, message)
    if "\r" in text:
        text = re.sub(r"\r+(\n|\Z)", "\n", text) if "\n" in text else text.replace("\r", "\n")
    return _MARK.sub("", text)


def why_undecoded(text: str) -> str | None:
    if found := UNDECODED.search(text):
        byte = ord(found[0]) - 0xDC00
        return f"The byte 0x{byte:02X} is not UTF-8. Convert the file, as with `iconv -f latin1 -t utf-8`."
    return None
