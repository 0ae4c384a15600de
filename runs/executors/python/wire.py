"""The messages between the worker and a task process, which travel over four pipes.

Calls: the worker pickles its setup, and then a batch of calls whenever the process has reported READY.

Tickets: with the batch goes one byte for each call, and the process must read one before it begins a
call. The worker can read that pipe too. The kernel gives each byte to one reader only, so the tickets
that the worker takes back stand for the last calls of the batch, which will never begin.

Stop requests: the worker writes the reason, and sends STOP_SIGNAL until the task has ended.

Reports: the process writes them into its own standard output, each after a random marker. So they stay in
order with the tasks' output, and what was written before a crash can still be read.
"""

import select
import signal
import struct
from collections.abc import Iterator

MARKER_SIZE = 16

# Tasks have no use for this signal, and by default it does nothing.
STOP_SIGNAL = signal.SIGURG

# The kinds of report.
READY, BEGAN, SUCCEEDED, FAILED, FAILED_NO_RETRY, MISSING = range(6)
RESULTS = (SUCCEEDED, FAILED, FAILED_NO_RETRY, MISSING)
STOPPED = 6  # The text has the stopped task's frames. Its attempt ends when the process has exited.
MUST_REPLACE = 7  # The text says what the last task left behind, because of which the process exits.
MAIL = 8  # The text has the e-mail that a task sent during a project's test.
MORE = 9  # The text is continued in the next frame.

_HEADER = struct.Struct("=BdH")  # kind, monotonic time, length of the text
# A pipe never mixes a write of up to PIPE_BUF bytes with those of a task's threads or subprocesses.
_MAX_TEXT = select.PIPE_BUF - MARKER_SIZE - _HEADER.size


def pack_report(marker: bytes, kind: int, at: float, text: bytes) -> list[bytes]:
    """Return the frames of one report, each to be written with one call."""
    if len(text) <= _MAX_TEXT:
        return [marker + _HEADER.pack(kind, at, len(text)) + text]
    *leading, last = (text[start : start + _MAX_TEXT] for start in range(0, len(text), _MAX_TEXT))
    frames = [marker + _HEADER.pack(MORE, at, _MAX_TEXT) + part for part in leading]
    return frames + pack_report(marker, kind, at, last)


def unpack_reports(marker: bytes, data: bytes) -> Iterator[tuple[bytes, int | None, float, bytes]]:
    """Yield (preceding output, kind, time, text) for each frame, then any remaining output with no kind."""
    output, *frames = data.split(marker)
    start = _HEADER.size
    for frame in frames:
        kind, at, length = _HEADER.unpack_from(frame)
        yield output, kind, at, frame[start : start + length]
        output = frame[start + length :]
    if output:
        yield output, None, 0.0, b""
