"""How long a run waits before its next attempt."""

import random


def wait_seconds(failures: int, first: float, longest: float, retry_after: float | None = None) -> float:
    """Doubles with each failure, plus up to a quarter at random so that a crowd does not return as one."""
    doubled = first * 2.0 ** min(failures - 1, 64)
    return min(max(doubled * random.uniform(1, 1.25), retry_after or 0), longest)
