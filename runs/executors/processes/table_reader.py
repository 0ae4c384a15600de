"""Lets many coroutines share one reading of /proc, as when hundreds of commands are stopped at once."""

import asyncio
import time

from runs.executors.processes.table import ProcessTable


class TableReader:
    def __init__(self) -> None:
        self._next: asyncio.Task[ProcessTable] | None = None
        self._rest_until = 0.0

    async def read(self) -> ProcessTable:
        """Return a table that was read after this call."""
        self._next = self._next or asyncio.create_task(self._read_soon())
        return await asyncio.shield(self._next)

    async def _read_soon(self) -> ProcessTable:
        await asyncio.sleep(self._rest_until - time.monotonic())
        self._next = None
        began = time.thread_time()
        table = ProcessTable.read()
        # The event loop keeps most of its time for other work.
        self._rest_until = time.monotonic() + 3 * (time.thread_time() - began)
        return table
