"""When to start more task processes, and when to let idle ones go."""

import time
from collections.abc import Sequence

from runs.executors.python.process_handle import TaskProcessHandle

# Processes are added when calls have waited this long while each process finished fewer tasks than this.
GROW_AFTER_SECONDS = 0.15
GROW_BELOW_TASKS = 150
IDLE_SECONDS = 300.0  # This keeps the processes that jobs need every minute or so.


def processes_to_add(handles: Sequence[TaskProcessHandle], finished: int, calls: int, *, spare: bool) -> int:
    """Return how many processes to start, given the tasks finished in the last GROW_AFTER_SECONDS.

    `calls` have a slot and wait for a process. With `spare`, one more process is kept ready once all are
    busy with slow tasks, so that the next run does not wait for Django to start.
    """
    started = [handle for handle in handles if handle.started]
    if finished >= GROW_BELOW_TASKS * len(started):
        return 0
    slow_since = time.monotonic() - GROW_AFTER_SECONDS
    all_slow = all(not handle.idle and handle.since <= slow_since for handle in started)
    return calls + (spare and all_slow) - sum(handle.idle or not handle.started for handle in handles)


def surplus(handles: Sequence[TaskProcessHandle]) -> list[TaskProcessHandle]:
    """Return the processes that have long been idle, but for the first idle one, which gets the next call."""
    unused_since = time.monotonic() - IDLE_SECONDS
    idle = [handle for handle in handles if handle.idle]
    return [handle for handle in idle[1:] if handle.since <= unused_since]
