"""The fixed delay that spreads a job's runs within its jitter window."""

from datetime import timedelta

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: spreads even consecutive seeds evenly.


def jitter_offset(seed: int, jitter_seconds: int) -> timedelta:
    """Return whole milliseconds in [0, jitter_seconds), the same in every process and release."""
    fraction = seed * _GOLDEN % 2**64
    return timedelta(milliseconds=fraction * jitter_seconds * 1000 >> 64)
