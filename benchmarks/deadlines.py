"""Time 200,000 mixed calls of the deadline scheduler: python -m benchmarks.deadlines"""

import random
import time

from runs.deadlines import TaskScheduler


def main() -> None:
    rng, tasks = random.Random(0), TaskScheduler()
    ids = [rng.randint(1, 10**9) for _ in range(100_000)]
    calls = [(rng.random(), rng.choice(ids), rng.randint(1, 10**12)) for _ in range(200_000)]
    began = time.perf_counter()
    for roll, task_id, timestamp in calls:
        if roll < 0.7:
            tasks.add_task(task_id, timestamp)
        elif roll < 0.9:
            tasks.remove_task(task_id)
        else:
            tasks.pop_ready_tasks(timestamp, 3)
    print(f"{len(calls):,} calls in {time.perf_counter() - began:.2f} s; {len(tasks):,} tasks left")


if __name__ == "__main__":
    main()
