"""Finds the threads that a task has left running."""

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import wraps
from typing import Any

# These libraries start service threads on first use. The threads run no code of a task's, so they may stay.
_SERVICE_PACKAGES = frozenset(
    {"ddtrace", "elasticapm", "newrelic", "opentelemetry", "psycopg_pool", "pymongo", "sentry_sdk", "tqdm"}
)
_POOL = "concurrent.futures.thread"
_MAX_IDLE_THREADS = 100  # More than this, and tasks are piling up pools that they never shut down.
_ENDING_SECONDS = 0.1  # A thread may be about to end when its task returns.


class ThreadWatcher:
    """Create this once Django is set up: the threads that are running then are the project's own."""

    def __init__(self) -> None:
        self.permanent = set(threading.enumerate())
        self._unfinished: set[Future[Any]] = set()
        self._watch_pools()

    def were_started(self) -> bool:
        """Return quickly whether `left_by_task` could find a thread."""
        return bool(self._unfinished) or not self.permanent.issuperset(threading.enumerate())

    def left_by_task(self) -> list[threading.Thread]:
        """Return the threads that could still run a task's code, once they have had a moment to end."""
        deadline = time.monotonic() + _ENDING_SECONDS
        while (busy := self._busy()) and time.monotonic() < deadline:
            time.sleep(0.0002)
        if not busy and threading.active_count() > len(self.permanent) + _MAX_IDLE_THREADS:
            return [thread for thread in threading.enumerate() if thread not in self.permanent]
        return busy

    def wait_for_non_daemons(self) -> None:
        """Wait for the tasks' threads that are not daemons, as Python does before it exits."""
        while any(not thread.daemon for thread in self._busy()):
            time.sleep(0.05)

    def _busy(self) -> list[threading.Thread]:
        # This is read first: once a pool has no work left, any thread that its work started can be seen.
        pools_have_work = bool(self._unfinished)
        frames = sys._current_frames()
        busy = []
        for thread in threading.enumerate():
            module = _module_of(thread)
            if module == _POOL and pools_have_work:
                busy.append(thread)
            elif thread in self.permanent or module.partition(".")[0] in _SERVICE_PACKAGES:
                continue
            elif module != _POOL or not _is_waiting_for_work(frames.get(thread.ident or 0)):
                busy.append(thread)
        return busy

    def _watch_pools(self) -> None:
        """Track the work given to any ThreadPoolExecutor, which has no way to ask whether it is idle."""
        submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

        @wraps(submit)
        def tracking(*args: Any, **kwargs: Any) -> Future[Any]:
            future = submit(*args, **kwargs)
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
            return future

        ThreadPoolExecutor.submit = tracking  # type: ignore[method-assign]


def _module_of(thread: threading.Thread) -> str:
    """Return the module of the code that the thread was started to run."""
    # A Thread has no public attribute for its target.
    return getattr(getattr(thread, "_target", None) or type(thread), "__module__", None) or ""


def _is_waiting_for_work(frame: Any) -> bool:
    return frame is not None and (frame.f_globals.get("__name__"), frame.f_code.co_name) == (_POOL, "_worker")
