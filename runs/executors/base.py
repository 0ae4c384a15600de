"""What the worker and the executors say to each other. All calls are made on the worker's event loop."""

from abc import ABC, abstractmethod
from typing import Protocol

from runs.protocol import AttemptResult, ClaimedRun


class Listener(Protocol):
    def began(self, run_id: int, at: float) -> None:
        """The target began at this monotonic time. May be left out for one that has already ended."""

    def ended(self, run_id: int, ending: AttemptResult) -> None:
        """Said exactly once of each submitted work, unless it was withdrawn. Its slot is free."""


class Executor(ABC):
    def __init__(self, slots: int, listener: Listener) -> None:
        self.slots = slots
        self.listener = listener

    @abstractmethod
    async def start(self, *, warm: bool) -> None:
        """Get ready. `warm` asks to pay start-up costs now, in the background, and not at first use."""

    @abstractmethod
    def submit(self, work: ClaimedRun) -> None:
        """Begin the work when a slot is free, in order of submission. Never raises, whatever the target."""

    @abstractmethod
    def withdraw(self, run_id: int) -> bool:
        """Take work back. True only if its target has not begun, and now never will."""

    @abstractmethod
    def stop(self, run_id: int, outcome: str, error: str, grace_seconds: float) -> None:
        """Ask the target to stop, and kill it after the grace. It ends with this outcome, begun or not.

        The first call's outcome counts. A later call can only bring the kill forward.
        """

    def reload(self) -> None:  # noqa: B027 (only Python tasks have code to load)
        """Give the code that is now on disk to the work that begins from now on."""

    @abstractmethod
    async def close(self) -> None:
        """Kill whatever is left, and leave no process or connection behind."""
