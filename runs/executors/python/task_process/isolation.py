"""Keeps one task from affecting the next: restores what it changed, or asks for a new process."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.core.cache import caches

from runs.conf import conf
from runs.executors.python.task_process.db_connections import ConnectionCleaner
from runs.executors.python.task_process.global_state import GlobalState
from runs.executors.python.task_process.leftovers import MemoryGrowthLimit, SubprocessWatcher, ThreadWatcher

# A task as quick as this has had no time to start a process, open a connection or fill memory. Checking
# for all that takes longer than such a task, so a series of them is checked thoroughly only at intervals.
_TRIVIAL_SECONDS = 0.00002
_THOROUGH_EVERY_SECONDS = 0.001


class Isolation:
    """Create this once Django is set up. Every task then begins with the state of that moment."""

    def __init__(self) -> None:
        # Django keeps these in a context variable. Made inside a task, each would connect anew for the next.
        for alias in caches:
            with suppress(Exception):  # The task that uses it will get the error.
                caches[alias]
        self.connections = ConnectionCleaner()
        self.threads = ThreadWatcher()
        self._subprocesses = SubprocessWatcher()
        self._state = GlobalState()
        self._memory = MemoryGrowthLimit(conf.task_max_memory_mb)
        self._thorough_due = 0.0
        self.was_thorough = True

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Keep what a task's module sets up as it is imported, since that happens only once."""
        with self._memory.not_counting():
            yield
        self._state.save()

    def clean_up(self, task_seconds: float = math.inf) -> str:
        """Undo what the task changed. Return why the process must be replaced, or an empty string."""
        now = time.monotonic()
        self.was_thorough = task_seconds > _TRIVIAL_SECONDS or now > self._thorough_due
        if self.was_thorough:
            self._thorough_due = now + _THOROUGH_EVERY_SECONDS
        try:
            return self._clean_up(self.was_thorough)
        except Exception as error:
            return f"left a state that could not be undone ({error!r})"

    def _clean_up(self, thorough: bool) -> str:
        signal.alarm(0)  # This comes first, as an alarm may be about to go off.
        if self.threads.were_started() and (busy := self.threads.left_by_task()):
            # Nothing is restored, so that the threads keep the directory and environment of their task.
            self.connections.close_thread_connections(except_for={*busy, *self.threads.permanent})
            return f"left the thread {busy[0].name!r} running"
        problem = self._state.restore(thorough=thorough)
        if problem or not thorough:
            return problem
        self.connections.close_thread_connections(except_for=self.threads.permanent)
        if self._subprocesses.left_by_task():
            return "left a process running"
        if self._memory.is_exceeded():
            return f"left the process over {self._memory.megabytes} MB larger than it began"
        return ""
