"""A timeout for a whole SMTP session. smtplib's is for each read, so a server that drips never reaches it."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_START_MAIL_INPUT = 354  # The server's reply to DATA.
_POLL_SECONDS = 0.1


class Watchdog(threading.Thread):
    """Shuts a socket down at a deadline, which makes a blocked read fail."""

    def __init__(self, seconds: float) -> None:
        super().__init__(daemon=True)
        self.deadline = time.monotonic() + seconds
        self.finished = threading.Event()
        self.timed_out = False
        self._socket: socket.socket | None = None

    def watch(self, sock: socket.socket) -> None:
        if not self._socket:
            self._socket = socket.socket(fileno=socket.dup(sock.fileno()))  # A copy outlives STARTTLS.
            self.start()

    def run(self) -> None:
        assert self._socket
        with self._socket, suppress(OSError):
            while not self.finished.wait(_POLL_SECONDS):
                if time.monotonic() >= self.deadline:
                    self.timed_out = True
                    self._socket.shutdown(socket.SHUT_RDWR)
                    return


@contextmanager
def session_timeout(mailer: Any, seconds: float) -> Iterator[Watchdog]:
    """Close the mailer's connection after that long. A mailer that does not use SMTP is left as it is.

    A server that has asked for the message gets one more command's timeout to confirm it. Otherwise a server
    that is slightly too slow would deliver the message on every try.
    """
    watchdog = Watchdog(seconds)
    if connection_class := getattr(mailer, "connection_class", None):

        class WatchedConnection(connection_class):  # type: ignore[misc, valid-type]
            def getreply(self) -> Any:
                watchdog.watch(self.sock)  # Django has no handle on the connection during the greeting.
                code, text = super().getreply()
                if code == _START_MAIL_INPUT:
                    watchdog.deadline = max(watchdog.deadline, time.monotonic() + mailer.timeout)
                return code, text

        # Django has no hook for this. `connection_class` is a read-only property, and the project's settings
        # choose and build the backend, so its instance is moved to a subclass.
        mailer.__class__ = type("Mailer", (type(mailer),), {"connection_class": WatchedConnection})
    try:
        yield watchdog
    finally:
        watchdog.finished.set()
