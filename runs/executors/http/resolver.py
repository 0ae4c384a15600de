"""Looks up host names, each in a thread of its own.

The event loop's own lookups share two threads, so two names whose servers hang would delay all others.
aiohttp caches the answers, and makes one lookup for all the requests that wait for a name.
"""

import asyncio
import socket
import threading
from concurrent.futures import Future

from aiohttp.abc import AbstractResolver, ResolveResult

_NUMERIC_NAME = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV


class ThreadPerLookupResolver(AbstractResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        answer: Future[list[ResolveResult]] = Future()
        answer.set_running_or_notify_cancel()

        def look_up() -> None:
            try:
                answer.set_result(_addresses(host, port, family))
            except Exception as error:
                answer.set_exception(error)

        # A pool's threads would keep the process from exiting while a lookup hangs.
        threading.Thread(target=look_up, name="dns", daemon=True).start()
        return await asyncio.wrap_future(answer)

    async def close(self) -> None:
        """Do nothing: a lookup cannot be interrupted."""


def _addresses(host: str, port: int, family: socket.AddressFamily) -> list[ResolveResult]:
    found = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)
    return [
        ResolveResult(
            hostname=host,
            # Unlike address[0], this names the interface of a link-local address.
            host=socket.getnameinfo(address, _NUMERIC_NAME)[0],
            port=port,
            family=found_family,
            proto=protocol,
            flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
        )
        for found_family, _, protocol, _, address in found
    ]
