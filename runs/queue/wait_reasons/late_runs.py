"""The cause that a `missed` alert gives for a run that no worker began in time."""

from datetime import datetime

from runs.models import Queue
from runs.models.typed_rows import WaitRow
from runs.queue.alert_signals import late_cause
from runs.queue.wait_reasons.holders import Viewer
from runs.queue.wait_reasons.slots import SlotUsage


class LateCauses:
    """The causes for one batch of a queue's late runs. The slots are read once for them all."""

    def __init__(self, queue: Queue, now: datetime) -> None:
        self._queue, self._slots = queue, SlotUsage(now)
        self._described: dict[tuple[str, int], str] = {}

    def of(self, run: WaitRow, outcome: str = "") -> str:
        """Return the sentences that say why the run is late. `outcome` says what became of it."""
        task_missing = run.task_missing_since is not None
        slots = "" if task_missing else self._full_slots(run.kind, run.team_id)
        return " ".join(filter(None, [late_cause(run, task_missing=task_missing), outcome, slots]))

    def _full_slots(self, kind: str, team_id: int) -> str:
        if (kind, team_id) not in self._described:
            full = self._slots.full(self._queue, kind)
            self._described[kind, team_id] = full.describe(Viewer([team_id])) if full else ""
        return self._described[kind, team_id]
