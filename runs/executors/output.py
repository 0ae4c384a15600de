"""Keeps the two ends of a stream of any length."""

from runs.text import scrub

OUTPUT_END = 32 * 1024
ERROR_END = 8 * 1024


class Output:
    __slots__ = ("_end", "_kept", "_left_out")

    def __init__(self, end: int = OUTPUT_END) -> None:
        self._end = end
        self._kept = bytearray()
        self._left_out = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        excess = len(self._kept) - 2 * self._end
        if excess > 0:
            del self._kept[self._end : self._end + excess]
            self._left_out += excess

    def text(self) -> str:
        kept = self._kept
        if self._left_out:
            marker = f"\n[... {self._left_out:,} bytes left out ...]\n".encode()
            kept = kept[: self._end] + marker + kept[self._end :]
        return scrub(kept.decode(errors="replace"))


def bounded(error: str) -> str:
    """An error's text, cut to size and safe to store."""
    ends = Output(ERROR_END)
    ends.add(scrub(error).encode())
    return ends.text()
