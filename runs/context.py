"""What a running Python task can learn about its run."""

from dataclasses import dataclass
from datetime import datetime

# Key, run id, job id, fire time in ISO form, attempt. Most tasks never ask, so a Context is built on demand.
Facts = tuple[str, int, int | None, str, int]

# A process runs one task at a time. A global, unlike a context variable, reaches the task's threads too.
_facts: Facts | None = None


@dataclass(frozen=True, slots=True)
class Context:
    idempotency_key: str
    run_id: int
    job_id: int | None
    scheduled_for: datetime
    attempt: int


def current() -> Context:
    """The run that this process is executing. Raises LookupError outside one."""
    if _facts is None:
        raise LookupError("There is no current run: this code was not called as a task by a Tickbook worker.")
    key, run_id, job_id, scheduled_for, attempt = _facts
    return Context(key, run_id, job_id, datetime.fromisoformat(scheduled_for), attempt)


def set_current(facts: Facts | None) -> None:
    global _facts
    _facts = facts
