"""How many slots a worker has and uses, as its heartbeat reports them."""

from typing import NamedTuple

ALL_KINDS = "all"


class SlotPool(NamedTuple):
    """A worker's slots for one kind of target, or with `--concurrency` for `ALL_KINDS`."""

    kind: str
    regular: int
    regular_used: int
    reserve: int
    reserve_used: int
    memory_short: bool = False  # The pool would be larger if more memory were free.

    @property
    def full(self) -> bool:
        """Return whether no regular slot is free, so that only work with few slots can start."""
        return self.regular_used >= self.regular

    def serves(self, kind: str) -> bool:
        return self.kind in (kind, ALL_KINDS)
