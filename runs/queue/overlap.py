"""What becomes of a new run when its job has unfinished ones. Pure: `runs.queue` supplies the facts."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from runs.models.states import Lane, Overlap

MAX_QUEUED = 100  # behind the one whose turn it is


class Placed(Protocol):
    """The fields of a run that decide whether it waits for others of its job."""

    @property
    def overlap(self) -> str: ...
    @property
    def lane(self) -> int: ...
    @property
    def piled_up(self) -> bool: ...


def behind_schedule(run: Placed) -> bool:
    """Return whether the run was missed, backfilled or piled up."""
    return run.lane == Lane.CATCH_UP or run.piled_up


def takes_turns(run: Placed) -> bool:
    """Return whether the run starts only when it has its job's turn."""
    return run.overlap != Overlap.ALLOW or behind_schedule(run)


class Admission(Enum):
    WAIT = auto()
    WAIT_BEHIND_CATCH_UP = auto()
    REPLACE = auto()
    SKIP = auto()


@dataclass
class Line:
    """The unfinished runs of one job.

    Only *rivals* count against a new run: not those that are missed or backfilled, nor those that
    arrived while one of these had the turn. So catching up gets nothing skipped or replaced.
    """

    rivals: int = 0
    catching_up: bool = False

    def admit(self, policy: str, lane: int) -> Admission:
        if lane == Lane.CATCH_UP:
            self.catching_up = True
            return Admission.WAIT
        if self.rivals and policy == Overlap.REPLACE:
            self.rivals = 1
            return Admission.REPLACE
        if self.rivals > (MAX_QUEUED if policy == Overlap.QUEUE else 0):
            return Admission.SKIP
        if self.catching_up:
            return Admission.WAIT_BEHIND_CATCH_UP
        self.rivals += 1
        return Admission.WAIT
