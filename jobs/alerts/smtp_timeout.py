"""A limit on the whole of an SMTP conversation. smtplib's own is on each read, of which there is no end."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_SEND_THE_MESSAGE = 354
_LOOK_SECONDS = 0.1


class Watchdog(threading.Thread):
    def __init__(self, seconds: float) -> None:
        super().__init__(daemon=True)
        self.deadline = time.monotonic() + seconds
        self.over = threading.Event()
        self.hung_up = False
        self._line: socket.socket | None = None

    def watch(self, line: socket.socket) -> None:
        if not self._line:
            self._line = socket.socket(fileno=socket.dup(line.fileno()))  # a copy outlives STARTTLS
            self.start()

    def run(self) -> None:
        assert self._line
        with self._line, suppress(OSError):
            while not self.over.wait(_LOOK_SECONDS):
                if time.monotonic() >= self.deadline:
                    self.hung_up = True
                    self._line.shutdown(socket.SHUT_RDWR)
                    return


@contextmanager
def hanging_up(mailer: Any, seconds: float) -> Iterator[Watchdog]:
    """Cut the mailer's connection after that long. One that does not speak SMTP is left as it is.

    A server that has asked for the message still gets one step's time to say that it took it. Otherwise
    one that is just too slow would deliver it at every try.
    """
    watchdog = Watchdog(seconds)
    if plain := getattr(mailer, "connection_class", None):

        class Watched(plain):  # type: ignore[misc, valid-type]
            def getreply(self) -> Any:
                watchdog.watch(self.sock)  # from the greeting, when Django does not hold the connection yet
                code, text = super().getreply()
                if code == _SEND_THE_MESSAGE:
                    watchdog.deadline = max(watchdog.deadline, time.monotonic() + mailer.timeout)
                return code, text

        # It is a property, so only a subclass can change it.
        mailer.__class__ = type("Mailer", (type(mailer),), {"connection_class": Watched})
    try:
        yield watchdog
    finally:
        watchdog.over.set()
