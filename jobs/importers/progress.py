"""Iterate in batches, and report progress after each batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

ProgressCallback = Callable[[str, int, int], None]  # Called with the stage, the count done and the total.
BATCH_SIZE = 1000


def batches(
    items: Sequence[T], stage: str = "", progress: ProgressCallback | None = None
) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), BATCH_SIZE):
        yield items[start : start + BATCH_SIZE]
        if progress:
            progress(stage, min(start + BATCH_SIZE, len(items)), len(items))


def with_progress(items: Sequence[T], stage: str, progress: ProgressCallback) -> Iterator[T]:
    for batch in batches(items, stage, progress):
        yield from batch
