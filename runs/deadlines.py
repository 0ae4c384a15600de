"""An in-memory scheduler of deadlines, free of Django."""

import heapq
import threading

_SLACK = 64  # Without this, a nearly empty heap would be rebuilt on every call.


class TaskScheduler:
    """A min-heap with lazy deletion, safe across threads. Timestamps are integers or floats."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # A heap entry counts only while `_live` holds the same timestamp for its task.
        self._live: dict[int, float] = {}
        self._heap: list[tuple[float, int]] = []
        self._pushed = 0  # Counts entries since the last rebuild, which bounds the heap and the dict.

    def __len__(self) -> int:
        with self._lock:
            return len(self._live)

    def add_task(self, task_id: int, timestamp: float) -> None:
        """Add the task, or move it if it is already there."""
        if timestamp != timestamp:
            raise ValueError("A timestamp cannot be NaN: it has no place in the order.")
        with self._lock:
            self._live[task_id] = timestamp
            heapq.heappush(self._heap, (timestamp, task_id))
            self._pushed += 1
            self._compact()

    def remove_task(self, task_id: int) -> bool:
        """Remove the task, and return whether it was there."""
        with self._lock:
            if self._live.pop(task_id, None) is None:
                return False
            self._compact()
            return True

    def pop_ready_tasks(self, current_time: float, max_count: int) -> list[int]:
        """Remove and return up to `max_count` tasks that are due, by timestamp and then by smaller id."""
        ready: list[int] = []
        with self._lock:
            heap, live = self._heap, self._live
            while heap and len(ready) < max_count and heap[0][0] <= current_time:
                timestamp, task_id = heapq.heappop(heap)
                if live.get(task_id) == timestamp:
                    del live[task_id]
                    ready.append(task_id)
            self._compact()
        return ready

    def next_timestamp(self) -> float | None:
        """Return the earliest timestamp of any task, or None if there is no task."""
        with self._lock:
            while self._heap:
                timestamp, task_id = self._heap[0]
                if self._live.get(task_id) == timestamp:
                    return timestamp
                heapq.heappop(self._heap)
            return None

    def _compact(self) -> None:
        # A rebuild costs less than the calls that left the dead entries, so it is amortised O(1).
        if self._pushed > 3 * len(self._live) + _SLACK:
            self._live = dict(self._live.items())  # A dict never frees the memory of deleted keys.
            self._heap = [(timestamp, task_id) for task_id, timestamp in self._live.items()]
            heapq.heapify(self._heap)
            self._pushed = len(self._heap)
