"""The log of executions, as reported by the targets themselves. It is kept outside the database."""

import asyncio
import os
import socket
import threading
import time
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import uvloop
from aiohttp import web

_HEADERS = ("Tickbook-Job-Id", "Tickbook-Scheduled-For", "Idempotency-Key", "Tickbook-Attempt")


class Execution(NamedTuple):
    job: int
    fire_time: float
    key: str
    attempt: int
    at: float  # by the drill's clock, since a node's may be wrong
    others: int = 0  # how many executions with the same lock name were in progress


def receipt(key, attempt):
    """Return an execution's output, which shows which attempt a stored result came from."""
    return f"{key}/{attempt}"


class ExecutionLog:
    """HTTP targets call `url`. Commands and tasks write a line to the named pipe `path`."""

    def __init__(self, folder):
        self.executions = []
        self.path = folder / "execution_log"
        self._rest = b""
        self._open_requests = defaultdict(dict)  # by lock name, and then by id

    def __enter__(self):
        os.mkfifo(self.path)
        self._pipe = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        self._closing = threading.Event()
        self._thread = threading.Thread(target=uvloop.run, args=[self._serve(listener)], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        os.close(self._pipe)

    async def _serve(self, listener):
        loop = asyncio.get_running_loop()
        loop.add_reader(self._pipe, self._read)
        runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=1)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=2048).start()
        while not self._closing.is_set():
            await asyncio.sleep(0.1)
        loop.remove_reader(self._pipe)
        await runner.cleanup()

    async def _answer(self, request):
        lock = request.query["lock"]
        requests = self._open_requests[lock]
        others = sum(map(_is_connected, requests.values())) if lock else 0
        execution = self._record(*(request.headers[name] for name in _HEADERS), others)
        requests[id(request)] = request
        await asyncio.sleep(float(request.query["seconds"]))
        del requests[id(request)]
        return web.Response(text=receipt(execution.key, execution.attempt))

    def _read(self):
        *lines, self._rest = (self._rest + os.read(self._pipe, 1 << 16)).split(b"\n")
        for line in lines:
            self._record(*line.decode().split())

    def _record(self, job, fire_time, key, attempt, others):
        instant = datetime.fromisoformat(fire_time).timestamp()
        execution = Execution(int(job), instant, key, int(attempt), time.time(), int(others))
        self.executions.append(execution)
        return execution


def _is_connected(request):
    return bool(request.transport) and not request.transport.is_closing()
