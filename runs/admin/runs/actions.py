"""The actions on runs, for one run or for a selection."""

from typing import Any

from runs.access.callers import Caller
from runs.admin.common.actions import Action
from runs.models import Run
from runs.queue import operations


class RetryRuns(Action):
    slug, verb = "retry", "Retry"
    explanation = (
        "A failed or cancelled run gets a fresh set of attempts, and keeps its target and its "
        "idempotency key. Any other run is left as it is."
    )

    def perform(self, caller: Caller, row: Run, data: dict[str, Any]) -> str:
        operations.retry(caller, row.pk)
        return "queued to be tried again."


class CancelRuns(Action):
    slug, verb = "cancel", "Cancel"
    explanation = "A waiting run does not start, and a running one is stopped. Its job's schedule continues."
    dangerous = True

    def perform(self, caller: Caller, row: Run, data: dict[str, Any]) -> str:
        return "cancelled." if operations.cancel(caller, row.pk).finished_at else "being stopped."
