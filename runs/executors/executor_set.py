"""One executor for each kind of target, and the guardian that they share."""

import asyncio
from collections.abc import Mapping

from runs.executors.base import Executor, Listener
from runs.executors.command.executor import CommandExecutor
from runs.executors.http.executor import HttpExecutor
from runs.executors.processes.guardian import Guardian
from runs.executors.python.executor import PythonExecutor


class ExecutorSet:
    def __init__(self, slots: Mapping[str, int], listener: Listener) -> None:
        self._guardian = Guardian()
        self._by_kind: dict[str, Executor] = {
            "http": HttpExecutor(slots["http"], listener),
            "command": CommandExecutor(slots["command"], listener, self._guardian),
            "python": PythonExecutor(slots["python"], listener, self._guardian),
        }

    def __getitem__(self, kind: str) -> Executor:
        return self._by_kind[kind]

    async def start(self, *, warm: bool) -> None:
        self._guardian.start()
        for executor in self._by_kind.values():
            await executor.start(warm=warm)

    def reload(self) -> None:
        for executor in self._by_kind.values():
            executor.reload()

    async def close(self) -> None:
        """Work that is still in hand is reported as interrupted before this returns."""
        try:
            await asyncio.gather(*(executor.close() for executor in self._by_kind.values()))
        finally:
            await self._guardian.close()
