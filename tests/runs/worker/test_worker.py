"""The worker needs nothing of the queue but a `QueueLink`."""

import asyncio
import time
from datetime import UTC, datetime

from runs import targets
from runs.context import Context
from runs.protocol import ClaimedRun, ClaimResult, Lease, PollResponse
from runs.worker import worker
from runs.worker.worker import Worker


class MemoryLink:
    """A queue that has one run, and leaves the first report of its result unconfirmed."""

    worker_name = "w"

    def __init__(self, run):
        self.waiting, self.reports, self.calls = [run], [], []

    def open(self):
        self.calls.append("open")

    def poll(self, request, on_renewal):
        self.reports += request.results
        unconfirmed = list(request.results) if len(self.reports) == 1 else []
        claims, self.waiting = self.waiting, []
        return PollResponse(unconfirmed, [], claimed=ClaimResult(claims), claimed_at=time.monotonic())

    def close(self):
        self.calls.append("close")


def test_it_executes_a_run_and_reports_until_the_result_is_confirmed(monkeypatch):
    monkeypatch.setattr(worker, "tune_gc", lambda: None)  # It would change this process for good.
    now = datetime.now(UTC)
    target = targets.clean({"type": "command", "command": "echo run $TICKBOOK_RUN_ID"})
    link = MemoryLink(ClaimedRun(Context("key", 7, None, now, 1), target, kind="command"))

    assert asyncio.run(Worker(link, ["default"], due_by=now).run())

    reported = [(lease, result.outcome, result.output) for lease, result in link.reports]
    assert reported == [(Lease(7, 1, "w"), "succeeded", "run 7\n")] * 2
    assert link.calls == ["open", "close"]
