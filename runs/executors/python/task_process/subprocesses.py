"""Finds the processes that a task has left running."""

import os
import resource

from runs.executors.processes.tree import living_processes, writes_to


class SubprocessWatcher:
    """Create this once Django is set up: the processes that are running then are the project's own."""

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
