"""Answers each HTTP request on a loopback port with 204, at little cost to the cores that it shares.

With `--silent` it accepts connections, and never answers.
"""

import asyncio
import sys
from typing import Any

import uvloop


class Answering(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        if data.endswith(b"}"):  # the end of the benchmark's body
            self.transport.write(b"HTTP/1.1 204 No Content\r\n\r\n")


async def serve(protocol: type[asyncio.Protocol]) -> None:
    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0, backlog=1024)
    print(
        f"The receiver is running at http://127.0.0.1:{server.sockets[0].getsockname()[1]}/hook", flush=True
    )
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(asyncio.Protocol if "--silent" in sys.argv else Answering))
