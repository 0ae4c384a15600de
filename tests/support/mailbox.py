"""An SMTP server on loopback that keeps what it is sent."""

import email
import email.policy
import socket

from aiosmtpd.controller import Controller


class Mailbox:
    def __init__(self):
        self.messages = []
        self.refusals = 0  # how many of the next messages to turn away
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"smtp://127.0.0.1:{self.port}"
        self._server = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=60)

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *exception):
        self._server.stop()

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            self.refusals -= 1
            return "451 Try again later"
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"
