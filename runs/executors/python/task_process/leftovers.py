"""Detects the threads, subprocesses and memory that a task leaves behind.

Create these objects once Django is set up: whatever exists at that moment is the project's own.
"""

import gc
import os
import resource
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps
from typing import Any

from runs.executors.processes.table import living_processes, writes_to

# These libraries start service threads on first use. The threads run no code of a task's, so they may stay.
_SERVICE_PACKAGES = frozenset(
    {"ddtrace", "elasticapm", "newrelic", "opentelemetry", "psycopg_pool", "pymongo", "sentry_sdk", "tqdm"}
)
_POOL = "concurrent.futures.thread"
_MAX_IDLE_THREADS = 100  # More than this, and tasks are piling up pools that they never shut down.
_ENDING_SECONDS = 0.1  # A thread may be about to end when its task returns.


class ThreadWatcher:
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


class SubprocessWatcher:
    def __init__(self) -> None:
        self._usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._stdout = os.fstat(1).st_ino
        self._permanent = self._related()

    def left_by_task(self) -> bool:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            has_children = False
        else:
            has_children = True
        # A child that has been waited for shows only in the usage, and may have left children of its own.
        usage, self._usage = self._usage, resource.getrusage(resource.RUSAGE_CHILDREN)
        if not has_children and usage == self._usage:
            return False
        return bool(self._related() - self._permanent) if os.path.exists("/proc/self/stat") else has_children

    def _related(self) -> set[int]:
        """Return the processes that could write into a later task's output, or be killed at its timeout."""
        own = os.getpid()
        return {
            each.pid
            for each in living_processes()
            if each.pid != own and (own in (each.parent, each.session) or writes_to(each.pid, self._stdout))
        }


class MemoryGrowthLimit:
    def __init__(self, megabytes: int) -> None:
        self.megabytes = megabytes  # 0 is no limit
        self._statm = os.open("/proc/self/statm", os.O_RDONLY) if os.path.exists("/proc/self/statm") else None
        self._limit = self._resident_bytes() + megabytes * 2**20

    @contextmanager
    def not_counting(self) -> Iterator[None]:
        """Leave out growth that a new process would repeat, such as the import of a task's module."""
        before = self._resident_bytes()
        yield
        self._limit += max(0, self._resident_bytes() - before)

    def is_exceeded(self) -> bool:
        if not self.megabytes or self._resident_bytes() <= self._limit:
            return False
        gc.collect()
        return self._resident_bytes() > self._limit

    def _resident_bytes(self) -> int:
        if self._statm is not None:
            return int(os.pread(self._statm, 100, 0).split()[1]) * resource.getpagesize()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024
