"""What the worker and the executors say to each other. All calls are made on the worker's event loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from runs.targets.placeholders import SecretValues


@dataclass(slots=True)
class ClaimedRun:
    """One attempt of one run. An executor holds at most one attempt of a run at a time."""

    run_id: int
    job_id: int | None
    idempotency_key: str
    scheduled_for: datetime
    attempt: int
    target: dict[str, Any]
    secrets: SecretValues | None = None  # None if the target names none


@dataclass(slots=True)
class AttemptResult:
    """How an attempt ended. Its text is bounded, and safe to store in any database."""

    outcome: str
    began: float  # time.monotonic() when the target began
    ended: float
    output: str = ""
    error: str = ""
    exit_code: int | None = None
    http_status: int | None = None
    result: str | None = None  # what a task returned, as JSON text
    retryable: bool = True
    retry_after: float | None = None  # seconds that the other side asked to be left alone
    task_missing: bool = False  # this worker's code has no such task, so none of it ran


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
