"""Telling how far a long piece of work has come."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

_T = TypeVar("_T")

ProgressCallback = Callable[[str, int, int], None]  # what is being done, how much of it is, and of how much
CHUNK = 1000


def silent(stage: str, done: int, total: int) -> None:
    pass


def chunks(
    items: Sequence[_T], stage: str = "", progress: ProgressCallback = silent
) -> Iterator[Sequence[_T]]:
    for start in range(0, len(items), CHUNK):
        yield items[start : start + CHUNK]
        progress(stage, min(start + CHUNK, len(items)), len(items))


def each(items: Sequence[_T], stage: str, progress: ProgressCallback) -> Iterator[_T]:
    for chunk in chunks(items, stage, progress):
        yield from chunk
