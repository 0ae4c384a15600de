"""Handles the worker's signal to stop a task, and ignores the signals that are meant for the worker."""

import asyncio
import os
import signal
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from asgiref.sync import SyncToAsync, async_to_sync

from runs.context import Stopped
from runs.executors.processes.child import SERVICE_SIGNALS
from runs.executors.python import wire

_CANCEL_SECONDS = 1.0
_before_fork = threading.local()


class Stopper:
    """Stops the running task when the worker asks, at most once in the life of the process."""

    def __init__(self, requests: int) -> None:
        self.armed = False  # This is true only while a task's own code may be running.
        self.reason = ""  # This is set once the task has been told to stop.
        self._requests = requests
        self._is_async = False
        self._task: asyncio.Task[Any] | None = None

    def listen(self) -> None:
        signal.signal(wire.STOP_SIGNAL, self._on_signal)

    def call_async(self, function: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any) -> Any:
        """Run a coroutine function to its end, in such a way that a stop cancels it."""

        async def cancellable() -> Any:
            self._task = asyncio.current_task()
            return await function(*args, **kwargs)

        self._is_async = True
        try:
            return async_to_sync(cancellable)()
        finally:
            self._is_async, self._task = False, None

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # The worker repeats the signal, so one that comes a moment too early can be dropped.
        if not self.armed or (self._is_async and self._task is None):
            return
        with suppress(BlockingIOError):  # The signal came from someone else.
            self.reason = os.read(self._requests, 100).decode()
        if not self.reason:
            return
        signal.signal(number, signal.SIG_IGN)
        if self._task:
            # Wait for the cancellation to arrive, or the coroutine could see Stopped in its place.
            with suppress(Exception):  # Its loop is blocked, or has just ended.
                cancelling = _cancel(self._task, self.reason)
                asyncio.run_coroutine_threadsafe(cancelling, self._task.get_loop()).result(_CANCEL_SECONDS)
            if not _is_in_sync_to_async(frame):
                return
        raise Stopped(self.reason)


async def _cancel(task: asyncio.Task[Any], reason: str) -> None:
    task.cancel(reason)
    await asyncio.sleep(0.01)


def _is_in_sync_to_async(frame: FrameType | None) -> bool:
    """Return whether the main thread is running the synchronous part of an async task."""
    entry = SyncToAsync.thread_handler.__code__
    return frame is not None and any(each.f_code is entry for each, _ in traceback.walk_stack(frame))


def ignore_service_signals() -> None:
    """Survive the signals that a service manager sends to every process. The worker acts on them."""
    for number in SERVICE_SIGNALS:
        signal.signal(number, _ignore)  # SIG_IGN would pass on to the programs that a task runs.
        signal.siginterrupt(number, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SERVICE_SIGNALS)  # The process starts with them blocked.


def _ignore(number: int, frame: FrameType | None) -> None:
    pass


def reset_handlers_in_forks() -> None:
    """Give a forked process the default handlers: multiprocessing ends its processes with SIGTERM."""

    def block() -> None:  # They stay blocked until the fork has its own handlers.
        _before_fork.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SERVICE_SIGNALS)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _before_fork.mask)

    def reset() -> None:
        for number in SERVICE_SIGNALS:
            if signal.getsignal(number) is _ignore:
                signal.signal(number, signal.SIG_DFL)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset)
