"""Keeps the two ends of a stream of any length."""

from runs.executors.output.masking import REACH, SecretMask
from runs.formats.storable import make_storable

OUTPUT_END = 32 * 1024
ERROR_END = 8 * 1024


class OutputBuffer:
    __slots__ = ("_end", "_held", "_kept", "_left_out", "_mask")

    def __init__(self, end: int = OUTPUT_END, mask: SecretMask | None = None) -> None:
        self._end, self._mask = end, mask
        # More is held than is shown, so that a secret which lies across a cut is still found whole.
        self._held = end + REACH if mask else end
        self._kept = bytearray()
        self._left_out = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        excess = len(self._kept) - 2 * self._held
        if excess > 0:
            del self._kept[self._held : self._held + excess]
            self._left_out += excess

    def text(self) -> str:
        size = len(self._kept)
        left_out = self._left_out + size - 2 * self._end
        if left_out > 0:
            marker = f"\n[... {left_out:,} bytes left out ...]\n".encode()
            shown = self._show(0, self._end) + marker + self._show(size - self._end, size)
        else:
            shown = self._show(0, size)
        return make_storable(shown.decode(errors="replace"))

    def _show(self, start: int, stop: int) -> bytes | bytearray:
        return self._mask.apply(bytes(self._kept), start, stop) if self._mask else self._kept[start:stop]


def truncate_error(error: str, mask: SecretMask | None = None) -> str:
    """An error's text, cut to size and safe to store."""
    ends = OutputBuffer(ERROR_END, mask)
    ends.add(make_storable(error).encode())
    return ends.text()
