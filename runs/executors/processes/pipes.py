"""The worker's ends of its pipes to other processes. Neither ever blocks the event loop."""

import asyncio
import os
from collections.abc import Callable

# No smaller than a pipe, so that one read empties it and never splits an atomic write.
_buffer = memoryview(bytearray(1024 * 1024))


class PipeReader:
    """Passes on what arrives, one read to a turn of the loop, so that a flood starves nothing."""

    def __init__(self, fd: int, receive: Callable[[bytes], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._fd = fd
        self._receive = receive
        self._rest: asyncio.TimerHandle | None = None
        self.inode = os.fstat(fd).st_ino
        self.closed = self._loop.create_future()
        os.set_blocking(fd, False)
        self._listen()

    def read(self) -> None:
        """Pass on all that is in the pipe now."""
        if self.closed.done():
            return
        try:
            size = os.readv(self._fd, [_buffer])
        except BlockingIOError:
            return
        if size:
            self._receive(bytes(_buffer[:size]))
        else:
            self.close()

    def rest(self, seconds: float) -> None:
        """Let writes pile up for a moment, without waking this process."""
        if self._rest is None and not self.closed.done():
            self._loop.remove_reader(self._fd)
            self._rest = self._loop.call_later(seconds, self._listen)

    def close(self) -> None:
        if not self.closed.done():
            self._stop_reading()
            os.close(self._fd)

    def detach(self) -> int | None:
        """Stop reading. Return the descriptor in blocking mode, or None if the pipe has no writer left."""
        self.read()
        self.read()  # The end of the pipe shows only once it is empty.
        if self.closed.done():
            return None
        self._stop_reading()
        os.set_blocking(self._fd, True)
        return self._fd

    def _stop_reading(self) -> None:
        if self._rest:
            self._rest.cancel()
        self._loop.remove_reader(self._fd)
        self.closed.set_result(None)

    def _listen(self) -> None:
        self._rest = None
        self._loop.add_reader(self._fd, self.read)


class PipeWriter:
    """Sends as fast as the other side reads, and drops what it will never read."""

    def __init__(self, fd: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._fd: int | None = fd
        self._unsent = bytearray()
        self._last = False
        os.set_blocking(fd, False)

    def send(self, data: bytes, *, last: bool = False) -> None:
        self._unsent += data
        self._last = last
        self._flush()

    def close(self) -> None:
        if self._fd is not None:
            self._loop.remove_writer(self._fd)
            os.close(self._fd)
            self._fd = None

    def _flush(self) -> None:
        if self._fd is None:
            return
        try:
            del self._unsent[: os.write(self._fd, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._fd, self._flush)
        elif self._last:
            self.close()
        else:
            self._loop.remove_writer(self._fd)


def open_pipes(count: int) -> list[tuple[int, int]]:
    """All of them, or none if descriptors run out."""
    pipes: list[tuple[int, int]] = []
    try:
        for _ in range(count):
            pipes.append(os.pipe())
    except OSError:
        close_all(*(fd for pipe in pipes for fd in pipe))
        raise
    return pipes


def close_all(*fds: int) -> None:
    for fd in fds:
        os.close(fd)
