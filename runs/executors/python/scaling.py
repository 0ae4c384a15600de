"""When to start more task processes, and when to let idle ones go."""

import os
import time
from collections.abc import Sequence

from runs.executors.python.process_handle import TaskProcessHandle

# Processes are added when calls have waited this long while each process finished fewer tasks than this.
GROW_AFTER_SECONDS = 0.15
GROW_BELOW_TASKS = 150
# A lone process gets a spare after this many such periods in a row. In a rush, starting it would cost speed.
SPARE_AFTER_PERIODS = 6
IDLE_SECONDS = 300.0  # This keeps the processes that jobs need every minute or so.
# Starting Django takes a whole core. More at once would delay every run on the machine.
_MAX_STARTING = max(1, (os.cpu_count() or 1) - 1)


def processes_to_add(handles: Sequence[TaskProcessHandle], finished: int, needed: int, *, spare: bool) -> int:
    """Return how many processes to start, given the tasks finished in the last GROW_AFTER_SECONDS.

    `needed` more processes could be used at once. With `spare`, one is kept ready beside those that are busy
    with slow tasks, so that the next run does not wait for Django to start.
    """
    started = [handle for handle in handles if handle.started]
    if finished >= GROW_BELOW_TASKS * len(started):
        return 0
    slow_since = time.monotonic() - GROW_AFTER_SECONDS
    all_slow = all(not handle.idle and handle.since <= slow_since for handle in started)
    starting = len(handles) - len(started)
    missing = needed + (spare and all_slow) - starting - sum(handle.idle for handle in handles)
    return min(missing, _MAX_STARTING - starting)


def has_spare(handles: Sequence[TaskProcessHandle]) -> bool:
    return len(handles) > 1 and any(handle.idle for handle in handles)


def surplus(handles: Sequence[TaskProcessHandle]) -> list[TaskProcessHandle]:
    """Return the processes that have long been idle, but for the one that gets the next call and a spare."""
    unused_since = time.monotonic() - IDLE_SECONDS
    idle = [handle for handle in handles if handle.idle]
    return [handle for handle in idle[2:] if handle.since <= unused_since]
