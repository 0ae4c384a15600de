import random
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from runs.deadlines import TaskScheduler


def test_add_move_remove_and_pop():
    tasks = TaskScheduler()
    for task_id, timestamp in [(101, 15), (102, 10), (103, 15), (104, 20)]:
        tasks.add_task(task_id, timestamp)
    assert tasks.pop_ready_tasks(15, 2) == [102, 101]
    assert tasks.remove_task(104) is True
    assert tasks.remove_task(999) is False
    tasks.add_task(103, 25)
    assert tasks.pop_ready_tasks(20, 5) == []
    assert tasks.pop_ready_tasks(30, 5) == [103]


def test_a_task_removed_and_added_again_at_the_same_timestamp_comes_out_once():
    tasks = TaskScheduler()
    tasks.add_task(10**9, 10**12)
    tasks.remove_task(10**9)
    tasks.add_task(10**9, 10**12)
    assert tasks.pop_ready_tasks(10**12, 5) == [10**9]
    assert tasks.next_timestamp() is None


def test_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        TaskScheduler().add_task(1, float("nan"))


@pytest.mark.parametrize("ids", [5, 50, 300])
def test_agrees_with_a_sorted_dict(ids):
    rng, tasks, model = random.Random(ids), TaskScheduler(), {}
    for _ in range(10000):
        task_id, timestamp, roll = rng.randrange(ids), rng.randrange(20) + rng.choice([0, 0.5]), rng.random()
        if roll < 0.6:
            tasks.add_task(task_id, timestamp)
            model[task_id] = timestamp
        elif roll < 0.8:
            assert tasks.remove_task(task_id) is (task_id in model)
            model.pop(task_id, None)
        elif roll < 0.9:
            count = rng.randrange(5)
            due = [task for at, task in sorted((at, task) for task, at in model.items()) if at <= timestamp]
            assert tasks.pop_ready_tasks(timestamp, count) == due[:count]
            for task in due[:count]:
                del model[task]
        else:
            assert tasks.next_timestamp() == min(model.values(), default=None)
        assert len(tasks) == len(model)


@pytest.mark.parametrize("fate", ["moved", "removed", "popped"])
def test_memory_follows_the_live_tasks(fate):
    tracemalloc.start()
    try:
        tasks = TaskScheduler()
        for n in range(20000):
            tasks.add_task(0 if fate == "moved" else n, n)
        if fate == "removed":
            for n in range(1, 20000):
                tasks.remove_task(n)
        if fate == "popped":
            tasks.pop_ready_tasks(20000, 19999)
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    held = snapshot.filter_traces([tracemalloc.Filter(True, "*/runs/deadlines.py")]).traces
    assert len(tasks) == 1
    assert sum(trace.size for trace in held) < 250_000  # Python's own free list of tuples is half of this.


def test_each_task_leaves_exactly_once_under_threads():
    tasks = TaskScheduler()

    def churn(first):
        left = []
        for task_id in range(first, 40000, 4):
            tasks.add_task(task_id, task_id % 7)
            if task_id % 3 == 0 and tasks.remove_task(task_id - 3):
                left.append(task_id - 3)
            left += tasks.pop_ready_tasks(task_id % 9, 2)
        return left

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            left = [task_id for found in pool.map(churn, range(4)) for task_id in found]
    finally:
        sys.setswitchinterval(interval)
    assert sorted(left + tasks.pop_ready_tasks(7, 40000)) == list(range(40000))
