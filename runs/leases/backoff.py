"""How long a run waits before its next attempt."""

import random


def wait_seconds(failures: int, first: float, longest: float, retry_after: float | None = None) -> float:
    """Return a wait that doubles with each failure. Up to a quarter more, at random, spreads retries out."""
    doubled = first * 2.0 ** min(failures - 1, 64)
    return min(max(doubled * random.uniform(1, 1.25), retry_after or 0), longest)
